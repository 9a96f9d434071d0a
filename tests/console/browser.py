"""The replay page's browser, let out to loopback so that it reaches a console."""

import json
from unittest import mock

from tests.replay import browser

_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_ENTER = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13}


class Browser(browser.Browser):
    def __init__(self, profile, width=1360, height=850):
        with mock.patch.object(browser, "_FLAGS", (*browser._FLAGS, _ONLY_LOOPBACK)):
            super().__init__(profile, width, height)

    def visit(self, url):
        self.problems, self.requests = [], []
        self._leave(lambda: self._call("Page.navigate", url=url))

    def follow(self, selector):
        """Clicks with the real mouse, and waits for the next page."""
        self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        self._leave(lambda: self.click(selector))

    def submit(self, selector, text):
        self.value(f"document.querySelector({json.dumps(selector)}).select()")
        self._call("Input.insertText", text=text)
        self._leave(lambda: self._call("Input.dispatchKeyEvent", type="keyDown", text="\r", **_ENTER))

    def text(self, selector="main"):
        return " ".join(" ".join(self.texts(selector)).split())

    def until_shown(self, selector, words):
        self.until(f"document.querySelector({json.dumps(selector)})?.innerText.includes({json.dumps(words)})")

    def set_scheme(self, scheme):
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_size(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **metrics)

    def _leave(self, action):
        self.value("window.isOldPage = true")
        action()
        self.until("!window.isOldPage && document.readyState === 'complete'")
