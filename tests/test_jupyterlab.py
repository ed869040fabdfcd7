"""The workbench in real JupyterLab. XAILAB_SCREENSHOTS names a folder to keep pictures in."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

WORKBENCH = Path(__file__).parents[1] / "notebooks/workbench.ipynb"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def chromium(skip_outside_ci):
    found = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    return found or skip_outside_ci("needs Chromium on the PATH")


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "notebooks").mkdir()
    shutil.copy(WORKBENCH, tmp_path / "notebooks")
    settings = tmp_path / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')
    news = settings.parents[1] / "apputils-extension/notification.jupyterlab-settings"
    news.parent.mkdir()
    news.write_text('{"fetchNews": "false"}')
    token = secrets.token_hex()
    folders = {
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "spaces",
    }
    environment = (
        os.environ
        | {name: str(tmp_path / folder) for name, folder in folders.items()}
        | {"JUPYTER_TOKEN": token}
    )
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    )
    try:
        while not (
            started := [
                file for file in tmp_path.glob("runtime/jpserver-*.json") if file.stat().st_size
            ]
        ):
            assert server.poll() is None
            time.sleep(0.2)
        url = json.loads(started[0].read_text())["url"]
        yield f"{url}lab/tree/notebooks/workbench.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


def quality(reading):
    return float(re.search(r"q = ([\d.]+)", reading.inner_text())[1])


def test_hiding_the_torso_lowers_q_and_another_class_has_another_map(chromium, lab):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1560, "height": 1100})
        page.set_default_timeout(240_000)
        expect.set_options(timeout=120_000)
        page.goto(lab)
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.get_by_text("Pedestrians, the furthest from the mean first").last.wait_for()

        reading = page.locator(".xailab-reading")
        before, text = quality(reading), reading.inner_text()
        page.locator(".xailab-part", has_text="torso").locator("input").uncheck()
        expect(reading).not_to_have_text(text)
        assert quality(reading) < before - 0.02

        page.get_by_role("button", name="Explain").click()
        expect(page.get_by_text(re.compile(r"auto, ([4-9]\d|1\d\d) calls"))).to_be_visible()
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(page.get_by_role("button", name="Explain")).to_be_enabled()

        heat = page.locator(".xailab-cam-left")
        first = heat.screenshot()
        source = heat.get_attribute("src")
        page.locator(".xailab-class-left select").select_option(index=2)
        expect(heat).not_to_have_attribute("src", source)
        assert heat.screenshot() != first

        if folder := os.environ.get("XAILAB_SCREENSHOTS"):
            for name, marker in (
                ("detection", "masked"),
                ("classifier", "cam-left"),
                ("study", "photo"),
            ):
                output = page.locator(
                    ".jp-OutputArea-output", has=page.locator(f".xailab-{marker}")
                )
                output.screenshot(path=f"{folder}/explore-{name}.png")
        browser.close()
