from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import xailab as xl
from tools.segmenter import pascal
from tools.segmenter.people import most_overlapped, neighbours, penn_fudan_people
from tools.segmenter.sides import sides_of
from xailab.body import segmenter
from xailab.body.crop import View
from xailab.body.parts import BANDS, parts_at
from xailab.images.boxes import window


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def mask_of(regions, word):
    return np.isin(regions.labels, [i for i, name in enumerate(regions.names) if word in name])


@pytest.mark.parametrize(("height", "least"), [(None, 0.85), (48, 0.8)])
def test_masks_of_penn_fudans_biggest(data, height, least):
    scores = []
    for person in xl.datasets.penn_fudan().biggest(100)[::5]:
        scale = height / person.height if height else 1
        small = cv2.resize(person.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        labels = xl.segment_body(small, np.array(person.box) * scale).labels
        labels = cv2.resize(labels, person.mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        scores.append(overlap(labels >= 0, person.mask))
    assert np.mean(scores) >= least


def test_overlapping_neighbours_are_spared_and_were_not_trained_on(data):
    everyone, shares = xl.datasets.penn_fudan(), []
    tested = [*most_overlapped(everyone), *everyone.biggest(100)]
    for person in tested[:21]:
        regions, inside = (
            xl.segment_body(person.image, person.box),
            window(person.box, person.mask.shape),
        )
        theirs = neighbours(person)[inside]
        shares.append(
            [(regions.labels >= 0)[inside][theirs].mean(), regions.spared[inside][theirs].mean()]
        )
    masked, spared = np.median(shares, axis=0)
    assert masked < 0.1 and spared > 0.7
    assert not {one.source.stem for one in tested} & {one.photo for one in penn_fudan_people()}


def test_sides_are_the_persons_own_and_mirror_with_the_picture():
    astronaut = xl.datasets.sample_pedestrians()[1]
    image, (x0, y0, x1, y1) = astronaut.image, astronaut.box
    regions = xl.segment_body(image, astronaut.box)
    # She faces the camera, so her left is on the picture's right.
    assert (
        mask_of(regions, "left").nonzero()[1].mean() > mask_of(regions, "right").nonzero()[1].mean()
    )
    mirrored = xl.segment_body(image[:, ::-1], (512 - x1, y0, 512 - x0, y1))
    assert overlap(mask_of(regions, "right"), mask_of(mirrored, "left")[:, ::-1]) > 0.97


def test_the_embedded_part_maps_are_ours_and_keep_level_0():
    for person in xl.datasets.sample_pedestrians():
        fresh, stored = xl.segment_body(person.image, person.box), xl.at_level(person.regions, 1)
        assert fresh.names == stored.names
        assert (fresh.labels == stored.labels).mean() > 0.999
        assert set(person.regions.names) <= set(parts_at(0))


def test_parts_leave_a_box_that_is_too_tight(camera):
    x0, y0, x1, y1 = camera.box
    assert xl.segment_body(camera.image, (x0, y0 + 25, x1, y1)).box[1] < y0 + 15


@pytest.mark.parametrize(
    ("marks", "names", "note"), [((2, 0), parts_at(3), "Limbs are whole"), ((2, 2), BANDS, "bands")]
)
def test_a_map_that_fails_falls_back_and_says_so(camera, monkeypatch, marks, names, note):
    monkeypatch.setattr(segmenter, "PASS_MARKS", marks)
    regions = xl.segment_body(camera.image, camera.box)
    assert set(regions.names) <= set(names) and note in regions.note


def test_the_judge_trusts_a_clear_picture_more_than_a_ruined_one(data):
    network, judge = segmenter.load_segmenter()
    person = xl.datasets.penn_fudan().biggest(1)[0]
    noisy = person.image * 0.1 + np.random.default_rng(0).normal(100, 25, person.image.shape)
    clear, ruined = (
        judge.accuracies(segmenter.Prediction.of(network, image, person.box))[0]
        for image in (person.image, noisy.clip(0, 255).astype(np.uint8))
    )
    assert clear > 0.7 > ruined


def test_an_empty_box_is_an_error_alone_and_bands_in_a_study(tmp_path):
    wall, box = np.full((300, 300, 3), 128, np.uint8), (100, 50, 180, 250)
    with pytest.raises(xl.SegmentationError, match="no person"):
        xl.segment_body(wall, box)
    study = xl.run_study(lambda _: None, [xl.datasets.Pedestrian("p", wall, box)], tmp_path)
    assert study.table["part"].tolist() == list(BANDS)
    assert "no person" in repr(study.explanation("p"))


@pytest.mark.parametrize("height", [3, segmenter.MIN_HEIGHT - 1])
def test_a_tiny_pedestrian_gets_bands(height):
    result = xl.explain_detection(lambda _: None, toys.scene()[0], (20, 10, 26, 10 + height))
    assert result.regions.names == BANDS[:height]
    assert "horizontal bands" in repr(result)


def test_two_boxes_do_not_get_the_same_woman(data):
    front, behind = (one for one in xl.datasets.kitti() if one.key in ("000011/1", "000011/2"))
    first, second = (
        xl.explain_detection(
            lambda _: None, one.image, one.box, others=one.others, budget=2
        ).regions
        for one in (front, behind)
    )
    assert "torso" in first.names
    assert overlap(first.labels >= 0, second.labels >= 0) < 0.1


def halves(picture, box):
    return xl.grid_regions(picture, box, rows=2, columns=1)


def test_a_function_segments_in_every_interface(tmp_path):
    image, names = toys.scene()[0], ["row 1, column 1", "row 2, column 1"]
    result = xl.explain_detection(toys.additive, image, toys.BOX, segmenter=halves)
    study = xl.run_study(toys.additive, toys.crowd(1), tmp_path / "a", segmenter=halves)
    curves = xl.run_convergence(
        toys.additive, toys.crowd(1), tmp_path / "b", segmenter=halves, max_samples=8
    )
    explorer = xl.explore(toys.explain(), toys.additive, segmenter=halves)
    explorer.segmenter.value = "halves"
    for found in (
        result.values.index,
        study.table["part"],
        curves.table["part"],
        explorer.parts.names,
    ):
        assert list(dict.fromkeys(found)) == names
    assert result.settings["segmenter"] == study.settings["segmenter"] == "halves"

    def changed(picture, box):
        return xl.grid_regions(picture, box, rows=3, columns=1)

    changed.__name__ = "halves"
    with pytest.raises(xl.RunMismatchError, match="segmenter function"):
        xl.run_study(toys.additive, toys.crowd(1), tmp_path / "a", segmenter=changed)


def test_level_0_and_a_checkpoint_mean_bodypix(data, camera):
    assert "torso front" in xl.segment_body(camera.image, camera.box, 0).names
    chosen = xl.segment_body(camera.image, camera.box, bodypix=data / "bodypix")
    named = xl.segment_body(camera.image, camera.box, segmenter="bodypix")
    np.testing.assert_array_equal(chosen.labels, named.labels)
    with pytest.raises(ValueError, match="level 0"):
        xl.segment_body(camera.image, camera.box, 0, segmenter="xailab")


def test_a_car_gets_superpixels_and_no_pictogram(tmp_path):
    detector = xl.load_detector(lambda image: (*toys.additive(image), ["car"]), label="car")
    (car,) = (replace(one, regions=None) for one in toys.crowd(1))
    result = xl.explain_detection(detector, car.image, car.box, budget=8)
    assert result.regions.names[0] == "superpixel 1" and result.settings["level"] is None
    mean_map, _ = xl.run_study(detector, [car], tmp_path, budget=8).plot().axes
    assert "stretched to the box" in mean_map.get_title()


def test_the_weights_are_small_and_loading_leaves_the_random_state():
    assert segmenter.WEIGHTS.stat().st_size <= 5_000_000
    segmenter.load_segmenter.cache_clear()
    before = torch.get_rng_state()
    segmenter.load_segmenter()
    assert torch.equal(before, torch.get_rng_state())


edges = st.lists(st.integers(0, 60), min_size=2, max_size=2, unique=True).map(sorted)


@given(edges, edges)
def test_a_view_holds_its_box_at_the_stated_place(columns, rows):
    box = (columns[0], rows[0], columns[1], rows[1])
    view, picture = View.around(box), np.zeros((60, 60), bool)
    picture[window(box, picture.shape)] = True
    cut = view.cut(picture, False)
    expected = view.place(box) * ([view.width, view.height] * 2)
    np.testing.assert_allclose(xl.label_regions(cut).box, expected, atol=1e-3)


@pytest.mark.parametrize(("facing", "left_lies"), [("Frontal", 1), ("Rear", -1)])
def test_side_labels_follow_the_facing(facing, left_lies):
    classes = np.full((100, 60), -1, np.int8)
    classes[5:20, 24:36], classes[20:55, 20:40] = pascal.HEAD, pascal.TORSO
    classes[20:38, 12:19] = classes[20:38, 41:48] = pascal.UPPER_ARM
    classes[38:55, 12:19] = classes[38:55, 41:48] = pascal.LOWER_ARM
    classes[55:75, 20:40], classes[75:98, 20:40] = pascal.UPPER_LEG, pascal.LOWER_LEG
    expected = (classes >= pascal.UPPER_ARM) * np.where(np.arange(60) < 30, -left_lies, left_lies)
    np.testing.assert_array_equal(sides_of(classes, facing, np.zeros((2, 100, 60))), expected)
