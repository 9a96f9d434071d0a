"""A cluster that stock ARC runs, with no Redis."""

import pytest

from tests.console.support import Console
from tests.e2e.conftest import stage
from tests.explain.test_live import FAILED, stock

__all__ = ["stage", "stock"]

pytestmark = pytest.mark.cluster


@pytest.mark.slow
def test_it_shows_what_explain_knows(stage, stock, browser):
    console = Console(stage, REDIS_URL=None)
    browser.visit(console.url)
    assert "REDIS_URL is not set" in browser.text("#notices")
    assert "ARC 0.14.2" in browser.text("#sets .name")
    assert browser.text("#sets .badge") == "FailedRunnersHoldSlots"

    browser.follow("#sets .name a")
    browser.until("!document.querySelector('#looking')")
    assert "no disk" in browser.text(".finding .evidence")
    assert "kubectl" in browser.text(".finding .fix code")
    assert FAILED in browser.text("#runners")
    assert "may not read Secrets" in browser.text("#about")
    assert [console.get(path).status_code for path in ("/jobs", "/usage", "/machines")] == [200] * 3
