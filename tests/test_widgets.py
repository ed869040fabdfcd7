import io
import time

import numpy as np
import skimage
import toys
from PIL import Image
from test_files import TRICKY

import xailab as xl


def upload(control, content):
    control.receive("a.png", len(content), 0, content[:3])
    control.receive("a.png", len(content), 3, content[3:])


def as_png(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def test_switches_and_sliders_change_q_and_nothing_is_computed_twice():
    detector = toys.Counting()
    explorer = xl.explore(toys.explain(detector), detector)
    before = explorer.masked.image
    explorer.masked.respond("region", 1)
    assert "q = 0.400" in explorer.reading.value
    assert explorer.masked.image != before
    explorer.parts.set_presence("face", 0.5)
    assert "q = 0.300" in explorer.reading.value
    # A new fill costs one call, to see whether it hides the person.
    calls = len(detector.seen) + 1
    explorer.parts.set_presence("face", 1)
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
    assert explorer.photo.label == "2. a.png"
    explorer.save_result.click()
    assert "Press Explain" in explorer.saved.value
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
    assert set(explorer.parts.names) == {
        "face",
        "torso",
        "left arm",
        "right arm",
        "left leg",
        "right leg",
    }


def test_without_a_model_it_shows_known_values_and_names_as_typed():
    explorer = xl.explore(toys.explain(names=TRICKY))
    explorer.parts.set_presence("=1+1", 0)
    assert "0.800" in explorer.reading.value
    explorer.parts.set_presence("<b>x</b>", 0.5)
    assert "Pass the model" in explorer.reading.value
    assert explorer.parts.names == list(TRICKY)


def test_a_classification_game_is_live_with_its_model():
    model, (image, regions) = toys.tiny_classifier(), toys.scene()
    explorer = xl.explore(xl.explain_classification(model, image, 2, regions=regions), model)
    explorer.parts.set_presence("torso", 0.5)
    expected = xl.ClassificationGame(model, image, regions, 2)([1, 0.5, 1])[0]
    assert f"{expected:.3f}" in explorer.reading.value


def test_the_classifier_explorer(tmp_path):
    model, signs, passes = toys.tiny_classifier(), xl.datasets.drawn_signs().sample(2), []
    explorer = xl.explore(xl.shapley_cam(model, signs), model)
    model.module.register_forward_hook(lambda *_: passes.append(1))
    left, _ = explorer.panes
    before = left.picture.image
    left.target.index = 3
    explorer.opacity.value = 0.9
    assert left.picture.image != before
    assert not passes
    explorer.image.value = 1
    left.layer.value, left.method.value = "layers.1", "Grad-CAM"
    expected = xl.shapley_cam(
        model, signs[1], left.target.value, layer="layers.1", method="gradcam"
    )
    np.testing.assert_allclose(explorer.result.maps, expected.maps, atol=1e-4)
    explorer.show_metrics.value = True
    assert f"{expected.maps.mean():.3f}" in left.text.value
    upload(explorer.upload, as_png(toys.scene()[0]))
    assert (explorer.image.value, explorer.message.value) == (2, "")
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
    chosen, explorer.image.value = left.target.value, 1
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


def test_a_study_shows_outliers_first_and_saves_everyone(tmp_path):
    people = toys.crowd(5)
    people[3].source[30:50, 20:40, 0] = 150
    explorer = xl.explore(xl.run_study(toys.additive, people, tmp_path, fill="image-noise"))
    explorer.pictogram.respond("region", 1)
    assert (explorer.group.label, explorer.example.value) == ("torso", "p3")
    assert explorer.parts.bars[1]["text"] == "+0.300 ± 0.000"
    explorer.file_name.value = str(tmp_path / "all")
    explorer.save_result.click()
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 1 + 15


def test_every_group_of_a_classifiers_study_has_an_example(tmp_path):
    model = toys.tiny_classifier()
    explorer = xl.explore(xl.run_study(model, xl.datasets.drawn_signs().sample(4), tmp_path))
    assert "worst errors" in dict(explorer.group.options)
    for index in range(len(explorer.group.options)):
        explorer.group.index = index
        assert explorer.notes.value and not explorer.message.value


def test_a_missed_object_is_dragged_mapped_and_its_photo_removed(tmp_path):
    def detector(image):
        return [toys.BOX], [0.9 * toys.redness(image).mean()]

    explorer = xl.explore(toys.explain(detector), detector)
    upload(explorer.upload, as_png(toys.scene()[0] // 3))
    assert "Drag a box" in explorer.message.value and explorer.body.layout.visibility == "hidden"
    explorer.segmenter.value = "superpixels"
    explorer.scene.respond("box", np.divide(toys.BOX, [60, 80] * 2).tolist())
    assert "q = 0.299" in explorer.reading.value and "low score" in explorer.notes.value
    explorer.view.value = "pixels"
    explorer.explain.click()
    explorer.wait()
    explorer.file_name.value = str(tmp_path / "miss")
    explorer.save_result.click()
    assert xl.load(tmp_path / "miss-pixels.npz").misses == ("low score",)
    explorer.remove.click()
    assert "q = 0.900" in explorer.reading.value and explorer.remove.disabled


def test_an_object_of_another_class_can_be_chosen(detr):
    image = np.hstack([xl.datasets.sample_pedestrians()[1].image[:300], skimage.data.chelsea()])
    result = xl.explain_detection(detr, image, segmenter="superpixels", budget=2)
    explorer = xl.explore(result, detr)
    texts = [mark["text"].split()[0] for mark in explorer.scene.marks]
    explorer.scene.respond("mark", texts.index("cat"))
    explorer.budget.value = 2
    explorer.explain.click()
    explorer.wait()
    assert explorer.result.settings["detector"]["label"] == "cat" and explorer.result.full > 0.5


def test_any_class_is_found_and_paint_changes_its_probability():
    model, picture = toys.tiny_classifier(list("abcdef")), toys.scene()[0]
    explorer = xl.explore(xl.shapley_cam(model, picture), model)
    left, rarest = explorer.panes[0], int(model.predict(picture).argmin())
    left.search.value = left.search.options[rarest]
    for y in np.linspace(0, 1, 30):
        left.picture.respond("stroke", [[0, y], [1, y]])
    assert f"part: {model.predict(0 * model.inputs(picture))[0, rarest]:.1%}" in left.text.value
