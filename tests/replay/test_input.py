import gzip
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from arcfold import inputs
from tests.cli.support import arcfold, only_line
from tests.replay.support import refusal, replay, run
from tests.replay.variants import SAVED_AS


def with_line(log, number, text):
    lines = log.splitlines(keepends=True)
    lines[number - 1] = text + b"\n"
    return b"".join(lines)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_replays_alike_however_it_was_saved(log, form, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(SAVED_AS[form](log))
    result = run("replay", path)
    assert (result.stdout, result.stderr) == (replay(log).stdout, "")


@pytest.mark.parametrize("form", ["as written", "gzip", "UTF-16"])
def test_a_log_that_is_cut_off_replays_what_is_whole(log, form):
    result = replay(SAVED_AS[form](log)[:-25], "--verify")
    assert (result.exit_code, result.stdout.split()[0]) == (0, "Verified:")
    assert "warning: standard input is cut off after line" in result.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"position":7,"at":18', "no whole entry"),
        (b"\xff\x00\x01", "no whole entry"),
        (b'{"position":7,"at":1.0,"event":{"type":"Novel"}}', "'Novel'"),
        (b'{"position":7,"at":1e300,"event":{"type":"PictureComplete"}}', "time is no date"),
        (b"[" * 5000, "limit of 100 levels"),
        (b'{"format":"arcfold-log"}', "a second log begins here"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(log, line, cause):
    said = refusal(replay(with_line(log, 7, line)))
    assert "standard input, line 7: " in said
    assert cause in said


def test_a_last_line_that_is_damaged_is_not_taken_for_cut_off(log):
    assert f"line {len(log.splitlines()) + 1}: " in refusal(replay(log + b"connection reset"))


@pytest.mark.parametrize("form", ["as written", "gzip", "UTF-16"])
def test_a_line_past_the_limit_is_refused(log, form, monkeypatch):
    monkeypatch.setattr(inputs, "_LONGEST_LINE", 2**16)
    data = SAVED_AS[form](with_line(log, 4, b"x" * 2**17))
    assert "line 4: the line is longer than the limit of 64 MiB" in refusal(replay(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"apiVersion: v1\nitems: []\nkind: List\n", "arcfold explain -f"),
        (b'{\n  "apiVersion": "v1"\n}\n', "arcfold explain -f"),
        (b"\x89PNG\r\n\x1a\n", "no arcfold log"),
        (
            b'{"format":"arcfold-log","format_version":2,"name":[]}\n',
            "version 2, and this arcfold reads up to 1",
        ),
        (b'{"format":"arcfold-log","format_version":1}\n', "header is damaged"),
        (b'{"format":"arcfold-log","form', "header is cut off"),
        (b'{"position":1,"at":1.0,"event":{}}\n', "lost its first line"),
        (gzip.compress(b"x" * 50, mtime=0)[:10] + b"\xff" * 30, "gzip data is damaged"),
    ],
)
def test_another_kind_of_file_is_refused_at_its_first_line(data, cause):
    said = refusal(replay(data))
    assert "line 1: " in said
    assert cause in said


def test_a_checkpoint_of_other_machines_is_named(log):
    line = b'{"position":1,"at":1.0,"event":{"type":"Checkpoint","position":1,"state":{"namespace":3}}}'
    assert "line 2: the checkpoint is damaged, or of other machines" in refusal(
        replay(with_line(log, 2, line))
    )


def test_a_log_without_its_middle_is_refused(log):
    lines = log.splitlines(keepends=True)
    ending = next(index for index, line in enumerate(lines) if b'"RecordEnding"' in line)
    assert "line 4: the entry does not fit" in refusal(replay(b"".join(lines[:3] + lines[ending:])))
    assert "line 2: the checkpoint" in refusal(replay(b"".join(lines[:1] + lines[ending:])))


def test_a_header_alone_is_an_empty_log(log):
    header = log.splitlines()[0]
    assert replay(header).stdout.endswith("0 events.\n")
    assert replay(header, "--html", "-").exit_code == 0
    assert "no events" in refusal(replay(header, "--at", "+1s"))


def test_a_path_that_cannot_be_read_is_one_line(tmp_path):
    assert only_line(arcfold("replay", tmp_path), 2) == f"arcfold: cannot read {tmp_path}: Is a directory"


def test_a_long_read_shows_its_progress_on_a_terminal(log, tmp_path):
    (tmp_path / "log").write_bytes(log)
    program = "from arcfold import progress; progress.PATIENCE_S = 0; import arcfold.__main__"
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-c", program, "replay", tmp_path / "log"]
    with (tmp_path / "out").open("wb") as out:
        process = subprocess.Popen(argv, stdout=out, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how Linux ends a terminal
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert process.wait() == 0
    assert b"Reading" in shown
    assert (tmp_path / "out").read_text() == replay(log).stdout
