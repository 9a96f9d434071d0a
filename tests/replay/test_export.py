import json

import msgspec
import pytest

from arcfold import __version__
from arcfold.errors import Problem
from events.codec import encode
from events.facts import Checkpoint, Decision, Entry
from events.log import connect
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer
from tests.replay.record_examples import play
from tests.replay.recording import export_of, exported
from tests.replay.support import lines_of, refusal, replay, run, timeline_of, verified
from tests.world import World

KEY = "arc-runners/linux"


def kinds(log):
    return [line["event"]["type"] for line in lines_of(log)[1:]]


def last_state(log):
    state = json.loads(replay(log, "--at", "+1d", "-o", "json").stdout)["state"]
    return {**state, "position": 0}


@pytest.fixture(scope="module")
def checkpointed():
    """A stream of two epochs with checkpoints in the first, and the index of the first of those."""
    world = World()
    ci = world.serve("linux", "arc-runners", min_runners=1)
    for _ in range(2):
        jobs = ci.queue(2)
        world.until_running(jobs)
        world.worker.checkpoint(KEY)
        world.until_done(jobs)
    world.lose_log()
    world.until_done(ci.queue())
    first, second = (stream.entries for stream in world.all_streams)
    moved = [_later(entry, len(first)) for entry in second]
    return first + moved, next(i for i, each in enumerate(first) if isinstance(each.event, Checkpoint))


def _later(entry, by):
    event = entry.event
    if isinstance(event, Decision):
        event = msgspec.structs.replace(event, position=event.position + by)
    return Entry(entry.position + by, entry.at, event)


def test_an_export_begins_with_a_header_and_a_checkpoint(log):
    header = lines_of(log)[0]
    assert (header["format_version"], header["product_version"]) == (1, __version__)
    assert header["settings"] == {"version": __version__}
    assert kinds(log)[0] == "Checkpoint"


def test_an_export_from_any_time_replays_alone_to_the_same_state(incident, log):
    world, ci = incident
    counts = []
    for since in ("+0.1s", "+6s", "+31.55s", "+33s", "+70s", "+105s"):
        part = exported(ci, world, since=since)
        counts.append(verified(part))
        assert last_state(part) == last_state(log)
    assert counts == sorted(set(counts), reverse=True)


def test_a_range_keeps_only_its_time_and_knows_how_things_stood(incident):
    world, ci = incident
    part = exported(ci, world, since="08:00:50", until="08:01:30")
    moments = timeline_of(part, "--all")
    assert {"08:00:50" <= each["time"][11:19] <= "08:01:30" for each in moments} == {True}
    assert [each["to"] for each in moments if each["type"] == "ready"] == ["RunnersFailing"]
    assert kinds(exported(ci, world, since="+1d")) == ["Checkpoint"]
    with pytest.raises(Problem, match="the log begins at 2027-01-15T08:00:00"):
        exported(ci, world, until="2020-01-01")


def test_a_stream_trimmed_near_a_checkpoint_replays_through_its_epochs(checkpointed):
    stream, index = checkpointed
    whole, trimmed = export_of(KEY, stream), export_of(KEY, stream[index - 3 :])
    assert kinds(whole).count("Checkpoint") == kinds(trimmed).count("Checkpoint") == 1
    assert kinds(trimmed).count("EpochBegan") == 1
    assert 0 < verified(trimmed) < verified(whole)
    assert last_state(trimmed) == last_state(whole)


def test_a_checkpoint_of_other_machines_is_passed_over_with_a_warning(checkpointed, capsys):
    stream, index = checkpointed
    foreign = Entry(stream[index].position, stream[index].at, Checkpoint(1, msgspec.Raw(b'{"name":1}')))
    assert verified(export_of(KEY, [foreign, *stream[index + 1 :]]))
    assert "left out: the log's checkpoint was written by other machines" in capsys.readouterr().err
    with pytest.raises(Problem, match="other machines"):
        export_of(KEY, [foreign])


@pytest.fixture(scope="module")
def redis_url():
    """Holds the log of a set that has been deleted, as it is retained."""
    workspace = Workspace()
    server = RedisServer(workspace)
    server.start()
    store = connect(server.url)
    world, ci = play("secret-gone")
    assert not ci.exists
    for entry in world.streams[KEY].entries:
        entry_id = f"{round(entry.at * 1000)}-{entry.position}"
        store.redis.xadd(f"arcfold:log:{KEY}", {"1": encode(entry.event)}, entry_id)
    store.redis.xadd("arcfold:log:newer/set", {"2": b"{}"})
    store.redis.zadd("arcfold:sets", dict.fromkeys((KEY, "newer/set"), 2**50))
    store.close()
    yield server.url
    server.stop(save=False)
    workspace.close()


def test_the_log_of_a_deleted_set_is_exported_from_redis(redis_url):
    whole = run("export", KEY, redis_url=redis_url).stdout_bytes
    assert "set" not in last_state(whole)
    part = run(
        "export", KEY, "--since", "+10s", "--until", "+30s", "--redact", redis_url=redis_url
    ).stdout_bytes
    assert lines_of(part)[0]["redacted"]
    assert 0 < verified(part) < verified(whole)


@pytest.mark.parametrize(
    ("key", "code", "words"),
    [
        ("arc-runners/linus", 2, "has no log of arc-runners/linus; it has arc-runners/linux"),
        ("linux", 2, "write NAMESPACE/NAME"),
        ("newer/set", 1, "upgrade arcfold"),
    ],
)
def test_what_cannot_be_exported_gives_no_output(redis_url, key, code, words):
    result = run("export", key, redis_url=redis_url)
    assert words in refusal(result, code)
    assert result.stdout == ""


def test_export_says_what_is_wrong_with_redis(tmp_path):
    assert "REDIS_URL is not set" in refusal(run("export", KEY))
    assert "REDIS_URL is not valid" in refusal(run("export", KEY, redis_url="redis://:p@ss/w@x"))
    assert "cannot reach Redis" in refusal(run("export", KEY, redis_url=f"unix://{tmp_path}/absent"), 1)
