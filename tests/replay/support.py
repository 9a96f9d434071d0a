"""Runs the commands in this process, and verifies logs."""

import base64
import gc
import json
import re
import zlib
from pathlib import Path

from click.testing import CliRunner

from arcfold.cli import cli
from arcfold.replay.verify import assert_verifies

__all__ = ["assert_verifies", "lines_of", "refusal", "replay", "run", "timeline_of", "verified"]

START = 1_800_000_000  # 08:00:00, when every simulation begins


def example(name):
    return (Path(__file__).parents[2] / "examples" / f"{name}.jsonl").read_bytes()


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


def data_of(log, *options):
    """What the page draws."""
    page = replay(log, "--html", "-", *options).stdout
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def marks_of(lane):
    """Each with its details."""
    details = (
        each for block in lane["blocks"] for each in json.loads(zlib.decompress(base64.b64decode(block)))
    )
    return [
        {"at": at, "weight": weight, **each}
        for (at, weight), each in zip(lane["marks"], details, strict=True)
    ]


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
