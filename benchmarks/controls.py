"""How long each control takes to answer in Chromium, on a small photo and on one of 12 megapixels.

The time runs from the user's last event to the explorer's last change. The person fills the photo.
"""

import re
import tempfile
from pathlib import Path

import nbformat
import pandas as pd
from common import report

from tests.browser import at, drag, running_notebook

SETUP = """
import timeit, cv2, numpy as np, xailab as xl
person = xl.datasets.sample_pedestrians()[0]
photo, box = cv2.resize(person.image, SIZE), np.multiply(person.box, np.tile(SIZE, 2) / 512)
detector, classifier = xl.load_detector(size=256), xl.load_classifier()
for name, call in (("DETR", detector), ("Swin-T", classifier.predict)):
    print(f"one call of {name} = {min(timeit.repeat(lambda: call(photo), number=1, repeat=3))}")
people = [xl.datasets.Pedestrian(name, photo, tuple(box)) for name in "ab"]
display(xl.explore(xl.explain_detection(detector, photo, box, budget=8), detector))
display(xl.explore(xl.shapley_cam(classifier, [photo, photo[:, ::-1]]), classifier))
display(xl.explore(xl.run_study(detector, people, "study", level=3, budget=4)))
"""
WATCH = """explorer => {
    for (const kind of ["input", "pointerup", "keydown"])
        explorer.addEventListener(kind, () => (window.asked = performance.now()), true);
    const changes = { subtree: true, childList: true, attributeFilter: ["src"] };
    new MutationObserver(() => (window.answered = performance.now())).observe(explorer, changes);
}"""
# Longer than any pause within one answer, or its rest would count for the next control.
SETTLED = "() => answered > asked && performance.now() - answered > 3500"


def controls(page, detection, classifier, study):
    def choose(explorer, label, index):
        select = explorer.get_by_role("combobox", name=label, exact=True).first
        return lambda: select.select_option(index=index)

    def click(explorer, label, *place):
        return lambda: page.mouse.click(*at(explorer.get_by_label(label), *place))

    scene = detection.get_by_label("The photo and its objects")
    left_map = classifier.get_by_label("The left map")
    return {
        "hide a part (1 call)": detection.get_by_role("checkbox", name="torso").click,
        "show all parts": detection.get_by_role("button", name="Show all parts").click,
        "estimator": choose(detection, "Method", 2),
        "parts or pixels": choose(detection, "Show", 1),
        "a new level (1 call)": choose(detection, "Level", 3),
        "a new fill (1 call)": choose(detection, "Fill", 1),
        "a fill seen before": choose(detection, "Fill", 0),
        "a new object": lambda: drag(page, scene, (0.75, 0.3), (0.95, 0.7)),
        "class": choose(classifier, "Class", 2),
        "opacity": lambda: classifier.get_by_role("slider").press("ArrowRight"),
        "an earlier layer (1 map)": choose(classifier, "Layer", 2),
        "next picture at that layer (1 map)": choose(classifier, "Picture", 1),
        "paint (1 call)": lambda: drag(page, left_map, (0.2, 0.5), (0.8, 0.5)),
        "a study's part": click(study, "Mean relevance of each part", 0.5, 0.1),
        "a study's example": lambda: study.get_by_label("Examples").press("ArrowDown"),
    }


def milliseconds(size):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)"}}
    cell = nbformat.v4.new_code_cell(f"SIZE = {size}{SETUP}")
    with tempfile.TemporaryDirectory() as scratch:
        nbformat.write(
            nbformat.v4.new_notebook(cells=[cell], metadata=kernel), f"{scratch}/a.ipynb"
        )
        with running_notebook(Path(scratch), "a.ipynb", 3) as (page, explorers):
            calls = re.findall(r"(one call of \S+) = (\d\S+)", page.inner_text("body"))
            times = {name: 1000 * float(seconds) for name, seconds in calls}
            page.wait_for_timeout(3000)
            for explorer in explorers.all():
                explorer.evaluate(WATCH)
            for name, act in controls(page, *explorers.all()).items():
                page.evaluate("() => { window.asked = window.answered = Infinity }")
                act()
                page.wait_for_function(SETTLED)
                times[name] = page.evaluate("() => answered - asked")
    return times


if __name__ == "__main__":
    columns = {"512 px": milliseconds((512, 512)), "12 MP": milliseconds((4000, 3000))}
    report("controls", pd.DataFrame(columns).round().rename_axis("milliseconds"))
