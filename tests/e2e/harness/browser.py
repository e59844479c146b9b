"""Chromium, driven by Playwright from an environment of its own."""

import contextlib
import importlib
import os
import shutil
import sys

import pytest

from scripts import pypi

from .waiting import PATIENCE_S


def _playwright():
    (packages,) = pypi.environment("browser").parent.parent.glob("lib/python*/site-packages")
    sys.path.append(str(packages))
    try:
        return importlib.import_module("playwright.sync_api")
    finally:
        sys.path.remove(str(packages))


class Tab:
    """A page with storage of its own, which notes what it asks for and what goes wrong in it."""

    def __init__(self, context, expect, server):
        self.page = context.new_page()
        self.origin = f"http://{server.http_url}"
        self.requests = []
        self.faults = []
        self._expect = expect
        self.page.on("request", self._note_request)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._note_message)

    def _note_request(self, request):
        self.requests.append(request)

    def _note_message(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def expect(self, selector):
        """Playwright's assertions, which wait until they hold."""
        return self._expect(self[selector])

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    @property
    def paths(self):
        return [request.url.removeprefix(self.origin) for request in self.requests]


class Browser:
    def __init__(self):
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        if not program:
            pytest.skip("there is no chromium on the PATH; install it, or set CHROMIUM to one")
        self._api = _playwright()
        self._api.expect.set_options(timeout=PATIENCE_S * 1000)
        self._driver = self._api.sync_playwright().start()
        # It can look up no name, so neither the page nor the browser itself reaches another host.
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        self._browser = self._driver.chromium.launch(executable_path=program, args=flags)

    @contextlib.contextmanager
    def tab(self, server, address="/ui/", **options):
        """At the end, the page must have had no error, and have asked only the server."""
        with self._browser.new_context(**options) as context:
            context.set_default_timeout(PATIENCE_S * 1000)
            context.clock.install()  # it runs until a test stops or winds it
            tab = Tab(context, self._api.expect, server)
            tab.page.goto(tab.origin + address)
            yield tab
            assert not tab.faults
            assert all(path.startswith("/") for path in tab.paths), tab.paths

    def close(self):
        self._browser.close()
        self._driver.stop()
