"""Takes the picture of the page for the docs: python -m tests.replay.screenshot"""

import math
import tempfile
from contextlib import closing
from pathlib import Path

from arcfold.replay.page import write_page
from arcfold.replay.timeline import Selection
from arcfold.replay.walk import open_log
from tests.replay.browser import Browser

ROOT = Path(__file__).parents[2]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Browser(Path(folder, "profile"), height=860)) as browser,
    ):
        page = Path(folder, "page.html")
        with open_log(str(ROOT / "examples" / "phantom-runners.jsonl")) as log:
            write_page(log, Selection(), math.inf, str(page))
        browser.open(page)
        browser.click("#rows .jobs:has(.troubled) .name")
        browser.until("!!document.querySelector('#details .causes')")
        (ROOT / "docs" / "images" / "replay.png").write_bytes(browser.screenshot())


if __name__ == "__main__":
    main()
