import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
import torch
import toys
from toys import BOX, WEIGHTS, explain, redness

import xailab as xl
from xailab.models.detectors.quality import Detections, Subject

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def test_values_of_an_additive_detector():
    result = explain()
    assert result.values.to_dict() == pytest.approx(dict(zip(toys.NAMES, WEIGHTS, strict=True)))
    assert (result.full, result.hidden, result.calls) == pytest.approx((0.9, 0.1, 8))
    assert "0.90 with all visible, 0.10 with all hidden" in repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.miss = "changed"


@pytest.mark.parametrize(
    "function", [toys.additive, lambda image: ([BOX], [0.3 * redness(image)[0]])]
)
def test_only_the_unmasked_picture_reaches_the_detector_twice(function):
    detector = toys.Counting(function)
    assert explain(detector).calls == len(detector.seen) - 1 == len(set(detector.seen))


def test_resuming_repeats_only_its_checks_and_refuses_another_game(tmp_path):
    detector, (image, _) = toys.Counting(), toys.scene()
    options = {"regions": xl.grid_regions(image, BOX, rows=6, columns=2)}
    explain(detector, budget=20, **options).save(tmp_path / "first.npz")
    first = xl.load(tmp_path / "first.npz")
    detector.seen.clear()
    assert explain(detector, budget=50, resume=first, **options).calls == 50
    # The verdict, the two ends and two calls in between.
    assert len(detector.seen) == 30 + 5
    with pytest.raises(ValueError, match="fill was 'image-noise', now 'inpaint'"):
        explain(detector, resume=first, fill="inpaint", **options)


def test_another_closure_cannot_go_on_from_a_result():
    def weighted(weights):
        return lambda image: ([BOX], [0.1 + weights @ redness(image)])

    first, other = explain(weighted(WEIGHTS)), weighted(WEIGHTS[::-1])
    for use in (lambda: explain(other, resume=first), lambda: xl.smallest_sets(first, other)):
        with pytest.raises(ValueError, match="scores some of its pictures differently"):
            use()


def test_a_detector_with_randomness_is_an_error():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="randomness"):
        explain(lambda image: ([BOX], [0.8 * redness(image)[0] + rng.uniform(0, 0.1)]))


def test_a_detector_that_draws_changes_nothing():
    def drawing(image):
        found = toys.additive(image)
        image[:] = 255
        return found

    image, regions = toys.scene()
    result = xl.explain_detection(drawing, image, regions=regions, fill="image-noise")
    np.testing.assert_allclose(result.values, WEIGHTS)
    np.testing.assert_array_equal(image, toys.scene()[0])


@pytest.mark.parametrize(
    "form",
    [
        lambda q: {"boxes": torch.tensor([BOX]), "scores": torch.tensor([q], requires_grad=True)},
        lambda q: [{"boxes": [BOX], "scores": [q], "labels": ["person"]}],
        lambda q: np.array([[*BOX, q, 0]]),
        lambda q: [[*BOX, q], [*BOX, q / 2]],
        lambda q: [{"box": dict(zip(CORNERS, BOX, strict=True)), "score": q, "label": "person"}],
    ],
)
def test_the_usual_forms_of_output(form):
    result = explain(lambda image: form(toys.additive(image)[1][0]))
    np.testing.assert_allclose(result.values, WEIGHTS, atol=1e-6)


def test_the_two_quality_rules():
    boxes = np.array([(0, 0, 10, 10), (0, 0, 10, 15), (0, 0, 10, 30)], float)
    found = Detections(boxes, np.array([0.45, 0.55, 0.99]))
    assert Subject((0, 0, 10, 10)).match(found, "dice").quality == pytest.approx(0.8 * 0.55)
    assert Subject((0, 0, 10, 10)).match(found, "best").quality == pytest.approx(0.5 * 0.99)
    assert Subject((0, 0, 10, 10)).match(found.where(found.scores < 0.5), "dice").quality == 0


@pytest.mark.parametrize("nothing", [([], []), (np.empty((0, 4)), np.empty(0), []), None, []])
def test_no_boxes_is_quality_zero(nothing):
    result = explain(lambda image: ([BOX], [0.8]) if redness(image)[1] > 0.5 else nothing)
    assert result.values.tolist() == pytest.approx([0, 0.8, 0])


NEIGHBOUR = (30, 10, 50, 70)


@pytest.mark.parametrize(
    ("detector", "cause", "full"),
    [
        (lambda image: ([BOX], [0.3 * redness(image)[0]]), "low score", 0.3),
        (lambda image: ([(20, 10, 40, 30)], [0.9 * redness(image)[0]]), "poor box", 0.45),
        (lambda image: ([(0, 0, 5, 5)], [0.9]), "no candidate", 0),
        (lambda image: ([NEIGHBOUR], [0.99]), "no candidate", 0),
        (lambda image: ([NEIGHBOUR, BOX], [0.99, 0.2 * redness(image)[0]]), "low score", 0.2),
    ],
)
def test_a_miss_has_its_cause_and_no_neighbour_stands_in(detector, cause, full):
    result = explain(detector)
    assert (result.miss, result.full, result.values["face"]) == pytest.approx((cause, full, full))
    assert cause in result._repr_html_()


def test_surroundings_explain_a_miss_and_a_set_recovers_it():
    image, regions = toys.scene()
    image[2:8, 25:35, 2] = 255

    def dazzled(picture):
        return [BOX], [redness(picture)[1] * (0.3 if picture[2:8, 25:35, 2].min() == 255 else 0.9)]

    result = xl.explain_detection(
        dazzled, image, BOX, regions=regions, surroundings=True, fill="image-noise"
    )
    assert result.values["above"] < -0.25
    assert xl.smallest_sets(result, dazzled).loc["recover", "parts"] == ("above",)


def test_smallest_sets_of_a_detected_pedestrian():
    sets = xl.smallest_sets(explain(), toys.additive)
    assert sets["parts"].to_dict() == {"keep": ("torso",), "lose": ("torso",)}
    assert sets["q"].tolist() == pytest.approx([0.6, 0.4])
    assert sets["proven smallest"].all()


def test_labels_and_batches():
    def labelled(image):
        return [BOX, BOX], [1.0, toys.additive(image)[1][0]], ["car", "Person"]

    def numbered(images):
        assert images.ndim == 4
        return [(*labelled(image)[:2], [3, 1]) for image in images]

    for detector in (labelled, xl.load_detector(numbered, label=1, batch_size=4)):
        np.testing.assert_allclose(explain(detector).values, WEIGHTS)
    with pytest.raises(ValueError, match="label="):
        explain(xl.load_detector(numbered, batch_size=4))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (([BOX], [np.nan]), "NaN"),
        (([BOX], [7.0]), "probabilities"),
        (([(0.1, 0.1, 0.5, 0.9)], [0.9]), "pixels"),
        (([BOX, BOX], [0.5]), "shape"),
        ({"boxes": []}, "returns"),
        (([(20, 10, 20, 60)], [0.9]), "x, y, width, height"),
        (([(30, 40, 20, 60)], [0.9]), "width, height"),
        (([(10, 20, 70, 40)], [0.9]), "y0, x0"),
    ],
)
def test_bad_detector_output_is_an_error(output, cause):
    with pytest.raises(ValueError, match=cause):
        explain(lambda image: output)


@pytest.mark.parametrize(
    "option", [{"level": 4}, {"fill": "blur"}, {"margin": 3}, {"budget": 10**9}]
)
def test_bad_options_are_refused_before_any_call(option):
    detector = toys.Counting()
    with pytest.raises(ValueError, match=next(iter(option))):
        explain(detector, **option)
    assert not detector.seen


def test_without_a_box_the_biggest_person_is_explained():
    image, regions = toys.scene()
    result = xl.explain_detection(
        lambda _: ([(0, 0, 9, 9), BOX], [0.9, 0.6]), image, regions=regions
    )
    assert result.box == BOX
    with pytest.raises(ValueError, match="finds nobody"):
        xl.explain_detection(lambda _: ([BOX], [0.1]), image)


def test_a_saved_result_opens_whole(tmp_path):
    result = explain(method="beta", budget=30)
    result.save(tmp_path / "résultat")
    loaded = xl.load(tmp_path / "résultat")
    assert loaded.table.equals(result.table)
    assert (loaded.settings, loaded.box, loaded.hidden) == (
        result.settings,
        result.box,
        result.hidden,
    )
    np.testing.assert_array_equal(loaded.picture, result.picture)
    np.testing.assert_array_equal(loaded.estimate.coalitions, result.estimate.coalitions)


@pytest.mark.parametrize("plot", [shap.plots.bar, shap.plots.waterfall])
def test_shaps_plots_work(plot):
    plot(explain().to_shap(), show=False)
    assert {"torso", "face"} <= {label.get_text() for label in plt.gcf().axes[0].get_yticklabels()}
    plt.close("all")


def test_detr_on_the_embedded_photo(detr, camera):
    result = xl.explain_detection(
        detr, camera.image, camera.box, regions=camera.regions, level=3, budget=24
    )
    assert result.full > 0.8 > 0.5 > result.hidden
    exact = xl.explain_detection(detr, camera.image, budget=64, resume=result)
    assert exact.estimate.method == "exact"
    assert set(result.values.nlargest(2).index) == set(exact.values.nlargest(2).index)
    assert ((result.values - exact.values).abs() < 3 * result.errors).all()


@pytest.mark.parametrize("name", ["penn_fudan", "kitti"])
def test_detr_on_real_photos_with_nothing_prepared(data, detr, name):
    person = xl.datasets.pedestrians_named(name)[0]
    detector = xl.load_detector(detr.module, size=480)
    result = xl.explain_detection(detector, person.source, person.box, budget=8)
    assert result.miss is None
    assert {"face", "torso"} <= set(result.values.index)
