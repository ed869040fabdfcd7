"""A notebook, run in JupyterLab on this machine and shown in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--ServerApp.log_level=WARN",
]
_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}
_FOLDERS = {
    "JUPYTER_RUNTIME_DIR": "runtime",
    "JUPYTERLAB_SETTINGS_DIR": "settings",
    "JUPYTERLAB_WORKSPACES_DIR": "spaces",
}


@contextmanager
def chromium_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@contextmanager
def running_notebook(folder, name, explorers):
    """The page and its explorers, once that many show. `name` is a path in `folder`."""
    with _jupyterlab(folder) as (url, token), chromium_page() as page:
        page.goto(f"{url}lab/tree/{name}?token={token}")
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.locator(".xailab").nth(explorers - 1).wait_for(timeout=300_000)
        yield page, page.locator(".xailab")


@contextmanager
def _jupyterlab(folder):
    for name, values in _SETTINGS.items():
        file = folder / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    own = {name: str(folder / place) for name, place in _FOLDERS.items()}
    own["JUPYTER_TOKEN"] = secrets.token_hex()
    command = [sys.executable, "-m", "jupyterlab", *_OPTIONS]
    with subprocess.Popen(command, cwd=folder, env=os.environ | own) as server:
        try:
            while not (about := "".join(f.read_text() for f in folder.glob("runtime/jps*.json"))):
                assert server.poll() is None
                time.sleep(0.2)
            yield json.loads(about)["url"], own["JUPYTER_TOKEN"]
        finally:
            server.terminate()


def at(stage, x, y):
    """The page's point at these shares of an element's sides."""
    stage.scroll_into_view_if_needed()
    box = stage.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, stage, start, end):
    page.mouse.move(*at(stage, *start))
    page.mouse.down()
    page.mouse.move(*at(stage, *end), steps=4)
    page.mouse.up()
