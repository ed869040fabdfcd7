"""Whose a detection is, and that hidden means hidden."""

from dataclasses import replace

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import BOX, explain, redness

import xailab as xl
from xailab.methods.hiding import REST
from xailab.models.detectors.quality import Detections, Subject

TWIN = (24, 10, 44, 70)
places = st.integers(0, 12).map(lambda x: (x, 0, x + 20, 60))


@given(st.lists(places, min_size=2, max_size=4, unique=True), places)
def test_one_box_counts_for_exactly_one_person(people, box):
    found = Detections(np.array([box], float), np.ones(1))
    subjects = (Subject(one, None, tuple(set(people) - {one})) for one in people)
    assert sum(len(subject.own(found).scores) for subject in subjects) == 1


def test_a_labelled_neighbour_keeps_their_box_in_a_study(tmp_path):
    (person,) = toys.crowd(1)
    pair = [replace(person, others=(TWIN,)), replace(person, key="twin", box=TWIN, others=(BOX,))]
    table = xl.run_study(toys.additive, pair, tmp_path, fill="image-noise").table
    verdicts = table.groupby("pedestrian")[["status", "full"]].first()
    assert verdicts.to_numpy().tolist() == [["detected", pytest.approx(0.9)], ["missed", 0]]


@pytest.mark.parametrize("others", [None, [(28, 10, 48, 70)]])
def test_a_neighbour_does_not_stand_in_for_a_found_pedestrian(others):
    result = explain(
        lambda image: ([BOX, (28, 10, 48, 70)], [0.9 * redness(image)[1], 0.99]), others=others
    )
    assert (result.miss, result.full, result.hidden) == pytest.approx((None, 0.9, 0))


@pytest.mark.parametrize("stays", [False, True])
def test_q_does_not_jump_where_found_becomes_missed(stays):
    def shifted(by):
        return lambda image: ([np.add(BOX, (by, 0, by, 0))], [0.97 * (stays or redness(image)[1])])

    found, missed = explain(shifted(6.6)), explain(shifted(6.7))
    assert found.full == pytest.approx(missed.full, abs=0.01)
    assert (found.miss, missed.miss) == (("no candidate",) * 2 if stays else (None, "poor box"))


def test_a_well_fitting_box_full_of_someone_else_is_theirs():
    _, regions = toys.scene()
    sliver = np.where(np.arange(60) < 24, regions.labels, -1)
    regions = replace(regions, labels=sliver, spared=(regions.labels >= 0) & (sliver < 0))
    assert (
        explain(lambda picture: ([(22, 10, 42, 70)], [0.9]), regions=regions).miss == "no candidate"
    )


def test_a_detection_of_the_visible_part_is_a_good_one():
    def upper(image):
        return [(20, 10, 40, 30)], [0.9 * redness(image)[0]]

    assert explain(upper).miss == "poor box"
    result = explain(upper, visible=(20, 10, 40, 30))
    assert (result.miss, result.full) == pytest.approx((None, 0.9))


def test_reduced_precision_does_not_decide_the_verdict(detr, camera):
    reduced = xl.load_detector(detr.module, size=256, precision="bfloat16")
    exact = detr(camera.image)
    np.testing.assert_allclose(reduced.reference(camera.image).scores, exact.scores, atol=1e-6)
    assert np.abs(reduced(camera.image).scores - exact.scores).max() > 1e-4


def seeing(rows, columns):
    """A detector that is content with any red in one window."""
    return lambda image: ([BOX], [0.9 * (image[rows, columns, 0] == 250).any()])


def thin_figure(width):
    image, regions = toys.scene()
    labels = np.where(np.abs(np.arange(60) - 29.5) < width / 2, regions.labels, -1)
    return image, replace(regions, labels=labels, spared=np.zeros(labels.shape, bool))


@pytest.mark.parametrize(
    ("width", "margin", "rest"), [(20, 0.03, False), (14, 0.06, False), (6, 0.06, True)]
)
def test_just_enough_is_hidden(width, margin, rest, tmp_path):
    (image, regions), detector = thin_figure(width), seeing(slice(10, 70), slice(20, 40))
    result = xl.explain_detection(detector, image, BOX, regions=regions, fill="image-noise")
    assert (result.full, result.hidden, result.settings["margin"]) == (0.9, 0, margin)
    assert (REST in result.values) == rest
    result.save(tmp_path / "result")
    loaded = xl.load(tmp_path / "result")
    assert xl.smallest_sets(loaded, detector).loc["lose", "q"] == 0
    again = xl.explain_detection(detector, image, fill="image-noise", resume=loaded)
    assert again.table.equals(result.table)


def test_a_given_margin_is_kept_and_a_leak_is_said():
    (image, regions), detector = thin_figure(6), seeing(slice(10, 70), slice(20, 40))
    result = xl.explain_detection(detector, image, BOX, regions=regions, margin=0)
    assert (result.hidden, result.regions.names) == (0.9, toys.NAMES)
    assert "still detected" in repr(result)


def test_no_role_comes_from_a_name():
    names = ("above", "hair", "left hand")
    result = explain(names=names, level=3, surroundings=True)
    assert result.regions.without_added().names == ("above", "hair", "left arm")
    np.testing.assert_array_equal(result.values, explain(surroundings=True).values)
    assert xl.smallest_sets(result, toys.additive).loc["keep", "parts"] == ("hair",)
