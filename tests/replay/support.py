"""Runs the commands in this process, and verifies logs."""

import gc
import json

from click.testing import CliRunner

from arcfold.cli import cli
from arcfold.replay.verify import assert_verifies

__all__ = ["assert_verifies", "lines_of", "refusal", "replay", "run", "timeline_of", "verified"]


def run(*arguments, stdin=None, redis_url=None):
    thresholds = gc.get_threshold()
    try:
        words = [str(each) for each in arguments]
        return CliRunner().invoke(
            cli, words, input=stdin, env={"REDIS_URL": redis_url}, catch_exceptions=False
        )
    finally:
        gc.set_threshold(*thresholds)


def replay(log, *options):
    return run("replay", "-", *options, stdin=log)


def timeline_of(log, *options):
    result = replay(log, "-o", "json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["timeline"]


def refusal(result, code=2):
    assert result.exit_code == code, result.output
    return result.stderr.splitlines()[-1]


def verified(log):
    """The number of decisions in a log, given as bytes, which today's machines must all repeat."""
    result = replay(log, "--verify")
    assert result.stdout.startswith("Verified"), result.output
    return int(result.stdout.split()[6].replace(",", ""))


def lines_of(log):
    return [json.loads(line) for line in log.splitlines()]
