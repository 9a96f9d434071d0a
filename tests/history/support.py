import json

from events.history import JobRecord, job_fields
from tests.replay.support import run


def recorded(world):
    return [job_fields(each) for each in world.worker.history if isinstance(each, JobRecord)]


def url_of(job, tail=""):
    return f"https://github.com/{job.repository}/actions/runs/{9_000_000_000 + job.request_id}{tail}"


def as_json(*arguments, **options):
    result = run(*arguments, "-o", "json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
