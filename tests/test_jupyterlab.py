"""The explorers in real JupyterLab. XAILAB_SCREENSHOTS names a folder to keep pictures in."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
from browser import at, chromium_page, drag, running_notebook
from PIL import Image
from playwright.sync_api import expect

from xailab.widgets.controls import Canvas

WORKBENCH = Path(__file__).parents[1] / "notebooks/workbench.ipynb"


def quality(reading):
    return float(re.search(r"q = ([\d.]+)", reading.inner_text())[1])


def point_at_a_detection(page, explorer, folder):
    reading, masked = (
        explorer.locator(".xailab-reading"),
        explorer.get_by_label("The masked picture"),
    )
    before, text = quality(reading), reading.inner_text()
    page.mouse.move(*at(masked, 0.1, 0.65))
    expect(explorer.locator(".xailab-tip", has_text=re.compile(r"torso: .* ±"))).to_be_visible()
    page.mouse.click(*at(masked, 0.1, 0.65))
    expect(explorer.get_by_role("checkbox", name="torso")).not_to_be_checked()
    expect(reading).not_to_have_text(text)
    assert quality(reading) < before - 0.02

    explorer.get_by_label("Level").select_option(index=1)
    expect(explorer.get_by_text("Not explained yet")).to_be_visible()
    explorer.get_by_label("Calls").fill("250")
    explorer.get_by_role("button", name="Explain").dblclick()
    expect(explorer.get_by_text(re.compile(r"auto, [1-9]\d calls"))).to_be_visible()
    explorer.get_by_role("button", name="Stop", exact=True).click()
    expect(explorer.get_by_role("button", name="Explain")).to_be_enabled()
    calls = re.search(r"auto, (\d+) calls", explorer.inner_text())
    assert int(calls[1]) < 250
    screenshot(explorer, "detection")

    drag(page, explorer.get_by_label("The photo and its objects"), (0.75, 0.3), (0.95, 0.7))
    expect(explorer.get_by_role("button", name="your box", pressed=True)).to_be_visible()
    expect(explorer.get_by_text("misses this pedestrian")).to_be_visible()
    explorer.get_by_role("button", name=re.compile(r"person \d")).first.press("Enter")
    expect(explorer.get_by_text(calls[0])).to_be_visible()

    noise = np.random.default_rng(0).integers(0, 256, (2300, 3000, 3), np.uint8)
    Image.fromarray(noise).save(file := folder / "big.bmp")
    assert file.stat().st_size > 20e6
    for place in (2, 3):
        explorer.locator("input[type=file]").set_input_files(file)
        expect(explorer.locator("option:checked").first).to_have_text(f"{place}. big.bmp")


def paint_on_a_classifier(page, explorer):
    stage = explorer.get_by_label("The left map")
    source = stage.locator("img").get_attribute("src")
    explorer.locator(".xailab-class-left select").select_option(index=2)
    expect(stage.locator("img")).not_to_have_attribute("src", source)
    drag(page, stage, (0.6, 0.5), (0.6, 0.9))
    expect(explorer.get_by_text("Without the painted part").first).to_be_visible()
    screenshot(explorer, "classifier")


def walk_through_a_study(page, explorer):
    page.mouse.click(*at(explorer.get_by_label("Mean relevance of each part"), 0.5, 0.1))
    expect(explorer.locator("option:checked").first).to_have_text("face")
    examples = explorer.get_by_label("Examples")
    first = examples.input_value()
    examples.press("ArrowDown")
    expect(examples).not_to_have_value(first)
    expect(examples).to_be_focused()
    screenshot(explorer, "study")


def screenshot(explorer, name):
    if folder := os.environ.get("XAILAB_SCREENSHOTS"):
        explorer.screenshot(path=f"{folder}/explore-{name}.png")


def test_pointing_dragging_uploading_and_reloading(chromium, tmp_path):
    (tmp_path / "notebooks").mkdir()
    shutil.copy(WORKBENCH, tmp_path / "notebooks")
    expect.set_options(timeout=60_000)
    with running_notebook(tmp_path, "notebooks/workbench.ipynb", 3) as (page, explorers):
        point_at_a_detection(page, explorers.nth(0), tmp_path)
        paint_on_a_classifier(page, explorers.nth(1))
        walk_through_a_study(page, explorers.nth(2))
        assert explorers.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")

        page.evaluate("() => window.jupyterapp.commands.execute('docmanager:save')")
        page.reload()
        expect(explorers).to_have_count(3)
        expect(page.get_by_text("Without the painted part").first).to_be_attached()


def test_captions_in_a_crowd_never_overlap_and_each_can_be_read(chromium):
    canvas = Canvas("A crowd", (600, 200), tool="box")
    canvas.show(np.zeros((200, 600, 3), np.uint8))
    people = ((20, "found"), (45, "chosen"), (400, "found"))
    canvas.set_marks([((x, 50, x + 20, 150), f"person at {x}", look) for x, look in people])
    state = canvas.get_state(["size", "aspect", "title", "tool", "marks", "tips"])
    with chromium_page() as page:
        page.add_style_tag(content=str(canvas._css))
        script = str(canvas._esm).replace("export default", "return")
        model = "{ get: (name) => state[name] ?? new Uint8Array(), on() {} }"
        page.evaluate(
            f"state => (() => {{ {script} }})().render({{ model: {model}, el: document.body }})",
            state,
        )

        def readable():
            return page.locator("span").evaluate_all(
                "all => all.map(one => Number(getComputedStyle(one).opacity))"
            )

        assert readable() == [0, 1, 1]
        page.get_by_role("button", name="person at 20").hover()
        assert readable() == [1, 0, 0]
