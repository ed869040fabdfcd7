import io
import time
from datetime import UTC, datetime

import numpy as np
import pytest
import toys
from PIL import Image
from test_files import TRICKY

import xailab as xl


def upload(control, content):
    entry = {"name": "a.png", "type": "", "size": 0, "last_modified": datetime.now(UTC)}
    control.value = (entry | {"content": memoryview(content)},)


def as_png(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def test_switches_and_sliders_change_q_and_nothing_is_computed_twice():
    detector = toys.Counting()
    explorer = xl.explore(toys.explain(detector), detector)
    before = explorer.masked.value
    explorer.switches["torso"].value = False
    assert "q = 0.400" in explorer.reading.value
    assert explorer.masked.value != before
    explorer.sliders["face"].value = 0.5
    assert "q = 0.300" in explorer.reading.value
    # A new fill costs one call, to see whether it hides the person.
    calls = len(detector.seen) + 1
    explorer.sliders["face"].value = 1
    explorer.show_all.click()
    explorer.fill.value = "inpaint"
    explorer.fill.value = "image-noise"
    explorer.explain.click()
    explorer.wait()
    assert (len(detector.seen), explorer.message.value) == (calls, "")


def test_sampling_stops_with_what_there_is_and_goes_on_from_there():
    detector, (image, _) = (
        toys.Counting(lambda picture: time.sleep(0.01) or toys.additive(picture)),
        toys.scene(),
    )
    regions = xl.grid_regions(image, toys.BOX, rows=6, columns=2)
    explorer = xl.explore(
        toys.explain(detector, regions=regions, method="beta", budget=8), detector
    )
    wide = explorer.result.errors.mean()
    explorer.budget.value = 5000
    explorer.explain.click()
    while len(detector.seen) < 40:
        time.sleep(0.01)
    explorer.stop.click()
    explorer.wait()
    assert 30 < explorer.result.calls < 1000
    assert explorer.result.errors.mean() < wide / 5
    assert not explorer.explain.disabled


def test_another_photo_person_and_saving_without_overwriting(tmp_path):
    explorer = xl.explore(toys.explain(), toys.additive)
    upload(explorer.upload, as_png(toys.scene(5)[0]))
    assert explorer.person.value == 1
    explorer.save_result.click()
    assert "Press Explain" in explorer.message.value
    explorer.explain.click()
    explorer.wait()
    explorer.file_name.value = str(tmp_path / "mine")
    for button in (explorer.save_result, explorer.save_result, explorer.save_figure):
        button.click()
    assert {file.name for file in tmp_path.iterdir()} == {"mine.npz", "mine-2.npz", "mine.png"}
    np.testing.assert_array_equal(xl.load(tmp_path / "mine.npz").picture, toys.scene(5)[0])
    upload(explorer.upload, b"junk")
    assert "not a picture" in explorer.message.value


def test_levels_of_a_real_person(camera):
    def detector(image):
        return [camera.box], [0.9]

    result = xl.explain_detection(
        detector, camera.image, camera.box, regions=camera.regions, level=1, budget=8
    )
    explorer = xl.explore(result, detector)
    explorer.level.value = 3
    assert set(explorer.switches) == {
        "face",
        "torso",
        "left arm",
        "right arm",
        "left leg",
        "right leg",
    }


def test_without_a_model_it_shows_known_values_and_names_as_typed():
    explorer = xl.explore(toys.explain(names=TRICKY))
    explorer.switches["=1+1"].value = False
    assert "0.800" in explorer.reading.value
    explorer.sliders["<b>x</b>"].value = 0.5
    assert "Pass the model" in explorer.reading.value
    assert "&lt;b&gt;x&lt;/b&gt;" in explorer._rows[0].children[1].value


def test_a_classification_game_is_live_with_its_model():
    model, (image, regions) = toys.tiny_classifier(), toys.scene()
    explorer = xl.explore(xl.explain_classification(model, image, 2, regions=regions), model)
    explorer.sliders["torso"].value = 0.5
    expected = xl.ClassificationGame(model, image, regions, 2)([1, 0.5, 1])[0]
    assert f"{expected:.3f}" in explorer.reading.value


def test_the_classifier_explorer(tmp_path):
    model, signs, passes = toys.tiny_classifier(), xl.datasets.drawn_signs().sample(2), []
    explorer = xl.explore(xl.shapley_cam(model, signs), model)
    model.module.register_forward_hook(lambda *_: passes.append(1))
    left, _ = explorer.panes
    before = left.picture.value
    left.target.index = 3
    explorer.opacity.value = 0.9
    assert left.picture.value != before
    assert not passes
    explorer.image.value = 2
    left.layer.value, left.method.value = "layers.1", "Grad-CAM"
    expected = xl.shapley_cam(
        model, signs[1], left.target.value, layer="layers.1", method="gradcam"
    )
    np.testing.assert_allclose(explorer.result.maps, expected.maps, atol=1e-4)
    explorer.show_metrics.value = True
    assert f"{expected.maps.mean():.3f}" in left.metrics.value
    upload(explorer.upload, as_png(toys.scene()[0]))
    assert (explorer.image.value, explorer.message.value) == (3, "")
    assert len(xl.explore(expected).panes[0].target.options) == 1


def test_a_double_click_samples_once_and_a_reached_budget_doubles():
    image, _ = toys.scene()
    regions = xl.grid_regions(image, toys.BOX, rows=6, columns=2)
    detector = toys.Counting(lambda picture: time.sleep(0.01) or toys.additive(picture))
    explorer = xl.explore(
        toys.explain(detector, regions=regions, method="lime", budget=8), detector
    )
    assert "not Shapley values" in explorer.notes.value
    explorer.budget.value = 8
    explorer.explain.click()
    explorer.explain.click()
    explorer.wait()
    assert explorer.budget.value == 16 >= explorer.result.calls > 8
    explorer.method.value = "exact"
    explorer.explain.click()
    assert "4,096 calls" in explorer.message.value


def test_any_map_opens_and_a_chosen_class_stays():
    model, signs = toys.tiny_classifier(), xl.datasets.drawn_signs().sample(2)
    explorer = xl.explore(xl.saliency(model, signs), model)
    left, right = explorer.panes
    right.method.value, left.target.index = "Layer-CAM", 4
    chosen, explorer.image.value = left.target.value, 2
    assert (left.layer.disabled, right.layer.disabled, explorer.message.value) == (True, False, "")
    np.testing.assert_allclose(
        explorer.result.maps, xl.saliency(model, signs[1], chosen).maps, atol=0.02
    )
    explorer.figure().savefig(io.BytesIO())


def test_maps_of_detections_and_studies_of_misses_open(tmp_path):
    def faint(image):
        return [toys.BOX], [0.3 * toys.redness(image).mean()]

    found = xl.saliency(xl.load_detector(faint), toys.scene()[0], toys.BOX)
    for result in (found, xl.run_study(faint, toys.crowd(2), tmp_path)):
        assert xl.explore(result).result is result


def test_a_study_shows_outliers_first(tmp_path):
    people = toys.crowd(5)
    people[3].source[30:50, 20:40, 0] = 150
    explorer = xl.explore(xl.run_study(toys.additive, people, tmp_path, fill="image-noise"))
    assert (explorer.part.value, explorer.pedestrian.value) == ("torso", "p3")
    assert explorer.result.values["torso"] == pytest.approx(0.3)
