"""A console in this process, and a browser to open it in."""

import shutil
import threading
from contextlib import contextmanager

import httpx
from support.net import eventually

from hil.ui.console.server import Console


class Client:
    def __init__(self, console):
        self.url = console.url
        self.base, _, self.token = console.url.partition("/?token=")
        self.http = httpx.Client(base_url=self.base, timeout=120, trust_env=False)

    def get(self, path, **options):
        return self.http.get(path, params={"token": self.token}, **options)

    def post(self, action, **body):
        return self.http.post(f"/api/{action}", params={"token": self.token}, json=body).json()

    def panel(self, name):
        return self.get("/api/state").json().get(name)

    def await_status(self, **wanted):
        def reached():
            status = self.panel("status") or {}
            return status if wanted.items() <= status.items() else None

        return eventually(reached, pause_s=0.1)


@contextmanager
def console_on(bench, runs=None):
    console = Console(bench, runs)
    thread = threading.Thread(target=console.run)
    thread.start()
    client = Client(console)
    try:
        yield client
    finally:
        client.http.close()
        console.stop()
        thread.join()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
