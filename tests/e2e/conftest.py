import pytest

from tests.e2e.harness import Stage

LOG_LINES_SHOWN = 60


@pytest.fixture
def stage(box, tmp_path):
    stage = Stage(box, tmp_path)
    try:
        yield stage
        assert stage.github.violations == []
        for process in stage.processes:
            assert "Traceback" not in process.log or stage.expects_tracebacks
    finally:
        stage.close()
        for process in stage.processes:
            print(f"--- {process.log_path}", *process.log.splitlines()[-LOG_LINES_SHOWN:], sep="\n")
