import json
import logging
import threading

import pytest
import structlog

from workers.process import logs

HOSTILE = "job\n2026-01-01 error forged\r\x1b[2J\x9b\u2028\u202e\ud800"
log = structlog.get_logger()


@pytest.fixture
def lines(capsys, monkeypatch):
    """Configures logging, runs `emit`, and gives what was written."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)

    def lines(emit, **style):
        logs.configure(logs.LogStyle(**style), "work")
        emit()
        return capsys.readouterr().err.splitlines()

    yield lines
    logging.captureWarnings(False)
    structlog.reset_defaults()


def test_text_is_one_line_of_fields(lines):
    [line] = lines(lambda: log.info("moved", subject="a-1", guard="pod up", count=2))
    assert line.split(maxsplit=1)[1] == 'info    work   moved subject=a-1 guard="pod up" count=2'


def test_lines_that_are_written_together_stay_whole_and_in_order(lines):
    def emit():
        with logs.together():
            for number in range(200):
                log.info("moved", number=number)
        log.info("moved", number=200)

    assert [json.loads(line)["number"] for line in lines(emit, format="json")] == list(range(201))


@pytest.mark.parametrize("form", logs.FORMATS)
def test_a_strangers_text_stays_on_its_line(lines, form):
    [line] = lines(lambda: log.info(HOSTILE, name=HOSTILE, names=[HOSTILE]), format=form)
    assert line.isprintable()
    assert line.count("forged") == 3


def test_json_keeps_values_and_types(lines):
    [line] = lines(lambda: log.warning("moved", name=HOSTILE, count=2), format="json")
    record = json.loads(line)
    assert record.pop("time").endswith("Z")
    assert record == {"level": "warning", "role": "work", "event": "moved", "name": HOSTILE, "count": 2}


@pytest.mark.parametrize("form", logs.FORMATS)
def test_a_traceback_has_no_locals_and_no_tokens(lines, form):
    def crash(password="hunter2"):
        try:
            raise ValueError(f"Bearer abc123 {HOSTILE}")
        except ValueError:
            log.exception("crashed")

    written = lines(crash, format=form)
    text = "".join(written)
    assert "ValueError" in text
    assert "in crash" in text
    assert "hunter2" not in text
    assert "abc123" not in text
    assert all(line.startswith("    ") for line in written[1:])


def test_the_level_applies_and_other_packages_say_only_their_errors(lines):
    def emit():
        log.debug("detail")
        for name in ("rq.worker", "httpx", "urllib3.connectionpool"):
            logging.getLogger(name).warning("retrying")
        logging.getLogger("rq.worker").error("lost %s", "redis://:hunter2@cache")

    [line] = lines(emit, format="json")
    assert json.loads(line)["event"] == "lost redis://***@cache"
