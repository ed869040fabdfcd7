import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
import toys
from toys import BOX, WEIGHTS, explain, redness

import xailab as xl
from xailab.models.detectors.quality import Detections, best_match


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
def test_no_picture_reaches_the_detector_twice(function):
    detector = toys.Counting(function)
    assert explain(detector).calls == len(detector.seen) == len(set(detector.seen))


def test_resuming_repeats_no_call_and_refuses_another_game(tmp_path):
    detector, (image, _) = toys.Counting(), toys.scene()
    options = {"regions": xl.grid_regions(image, BOX, rows=6, columns=2)}
    explain(detector, budget=20, **options).save(tmp_path / "first.npz")
    first = xl.load(tmp_path / "first.npz")
    assert explain(detector, budget=50, resume=first, **options).calls == len(detector.seen) == 50
    with pytest.raises(ValueError, match="fill was 'image-noise', now 'inpaint'"):
        explain(detector, resume=first, fill="inpaint", **options)


def test_the_two_quality_rules():
    boxes = np.array([(0, 0, 10, 10), (0, 0, 10, 15), (0, 0, 10, 30)], float)
    found = Detections(boxes, np.array([0.45, 0.55, 0.99]))
    assert best_match(found, (0, 0, 10, 10), "dice").quality == pytest.approx(0.8 * 0.55)
    assert best_match(found, (0, 0, 10, 10), "best").quality == pytest.approx(0.5 * 0.99)
    assert best_match(found.where(found.scores < 0.5), (0, 0, 10, 10), "dice").quality == 0


@pytest.mark.parametrize("nothing", [([], []), (np.empty((0, 4)), np.empty(0), []), None])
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
    assert set(result.values.nlargest(3).index) >= {"torso"}


@pytest.mark.parametrize("name", ["penn_fudan", "kitti"])
def test_detr_on_real_photos_with_nothing_prepared(data, detr, name):
    person = xl.datasets.pedestrians_named(name)[0]
    detector = xl.load_detector(detr.module, size=480)
    result = xl.explain_detection(detector, person.source, person.box, budget=8)
    assert result.miss is None
    assert {"face", "torso"} <= set(result.values.index)
