import cv2
import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import xailab as xl
from xailab.images.boxes import check_box, dice, iou
from xailab.images.fills import FILLS
from xailab.images.masking import Masker
from xailab.images.reading import image_shape

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = RGB[..., :1].repeat(3, axis=2)
PALETTE = Image.fromarray(RGB).quantize(16)
HALF_CLEAR = np.dstack(
    [RGB, np.where(np.arange(20) < 10, 255, 0).astype(np.uint8)[None].repeat(12, 0)]
)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (Image.fromarray(RGB), RGB),
        (Image.fromarray(RGB[..., 0]), GREY),
        (Image.fromarray(RGB[..., 0].astype(np.uint16) * 257), GREY),
        (PALETTE, np.reshape(PALETTE.getpalette(), (-1, 3))[np.array(PALETTE)]),
        (Image.fromarray(HALF_CLEAR), np.where(HALF_CLEAR[..., 3:] > 0, RGB, 255)),
    ],
)
def test_files_read_as_a_viewer_shows_them(stored, expected, tmp_path):
    stored.save(path := tmp_path / "Straße é.png")
    np.testing.assert_array_equal(xl.read_image(path), expected)


def test_exif_rotation_is_applied(tmp_path):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path := tmp_path / "phone.jpg", exif=exif)
    np.testing.assert_allclose(xl.read_image(path), upright, atol=3)
    assert image_shape(path) == (32, 16)


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.transpose(2, 0, 1),
        RGB.astype(int),
        RGB * np.uint16(257),
    ],
)
def test_arrays_in_other_forms_give_the_same_picture(array):
    np.testing.assert_array_equal(xl.read_image(array), RGB)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((RGB / 255 - 0.45) / 0.22, "normalisation"),
        (RGB * np.nan, "neither"),
        (np.zeros((2, 8, 8, 3), np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (9000, 9000, 3)), "limit"),
        (b"not a picture", "not a picture"),
    ],
)
def test_what_is_no_picture_is_refused(source, cause):
    with pytest.raises(ValueError, match=cause):
        xl.read_image(source)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((60, 40, 20, 50), "x, y, width, height"),
        ((0.1, 0.2, 0.6, 0.9), "0..1"),
        ((300, 10, 400, 90), "under 2 pixels"),
        ((90, 90, 900, 900), "outside"),
        ((1, 2, 3), "got"),
        ((1, 2, np.nan, 9), "finite"),
    ],
)
def test_bad_boxes_name_the_expected_form(box, cause):
    with pytest.raises(ValueError, match=rf"\(x0, y0, x1, y1\).*{cause}"):
        check_box(box, (100, 100))


def test_a_box_over_the_edge_is_clipped():
    assert check_box((-10, 50, 30, 120), (100, 80)) == (0, 50, 30, 100)


boxes = st.tuples(*[st.integers(0, 15)] * 2, *[st.integers(1, 15)] * 2).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)


@given(boxes, boxes)
def test_overlaps_equal_counted_pixels(first, second):
    a, b = np.zeros((2, 30, 30), bool)
    for mask, (x0, y0, x1, y1) in ((a, first), (b, second)):
        mask[y0:y1, x0:x1] = True
    assert dice(first, second)[0] == pytest.approx(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert iou(first, second)[0] == pytest.approx((a & b).sum() / (a | b).sum())


@given(st.sampled_from(list(FILLS)), st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_masking_blends_each_region_and_nothing_else(fill, presence):
    image, regions = toys.scene()
    masker = Masker(image, regions, fill, 0)
    shown = np.append(presence, 1)[regions.labels][..., None]
    hidden = masker(np.zeros(3))
    # The figure is all red, and nothing around it has any.
    assert fill == "neighbour-noise" or hidden[..., 0].max() < 10
    np.testing.assert_array_equal(hidden[regions.labels < 0], image[regions.labels < 0])
    expected = shown * image + (1 - shown) * hidden
    np.testing.assert_allclose(masker(presence), expected, atol=0.51)


@pytest.mark.parametrize("fill", FILLS)
def test_no_fill_shows_what_it_hides(fill):
    image, regions = toys.scene()
    image[30:50, 20:40] = (0, 0, 250)
    torso = Masker(image, regions, fill, 0)([1, 0, 1])[30:50, 20:40]
    assert torso[..., 2].mean() < 100


@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_in_a_16_bit_file_ask_for_their_depth(tmp_path, monkeypatch, channels):
    monkeypatch.setenv("HOME", str(tmp_path))
    ramp = np.linspace(0, 4095, 48).astype(np.uint16).reshape(4, -1, channels)
    cv2.imwrite(tmp_path / "raw.png", ramp[..., ::-1])
    with pytest.raises(ValueError, match="bits=12"):
        xl.read_image("~/raw.png")
    expected = np.broadcast_to(ramp / 4095 * 255, (*ramp.shape[:2], 3))
    np.testing.assert_allclose(xl.read_image("~/raw.png", bits=12), expected, atol=0.51)


def test_noise_has_the_colours_of_its_source():
    image = np.random.default_rng(0).multivariate_normal(
        [60, 120, 180], 100 + 50 * np.eye(3), (200, 200)
    )
    labels = np.full((200, 200), -1)
    labels[:100, :50], labels[:100, 50:100], labels[150:, 150:] = 0, 1, 2
    image[labels == 0], image[labels == 1] = (200, 10, 10), (10, 200, 10)
    picture, regions = image.round().astype(np.uint8), xl.label_regions(labels)

    hidden = Masker(picture, regions, "image-noise", 0)([0, 0, 0])[labels >= 0]
    np.testing.assert_allclose(hidden.mean(0), [60, 120, 180], atol=1)
    np.testing.assert_allclose(np.cov(hidden.T), 100 + 50 * np.eye(3), atol=8)
    hidden = Masker(picture, regions, "neighbour-noise", 0)([0, 0, 0])
    for region, colour in enumerate([(10, 200, 10), (200, 10, 10), (60, 120, 180)]):
        np.testing.assert_allclose(hidden[labels == region].mean(0), colour, atol=1.5)


@pytest.mark.parametrize("side", [60, 1500])
def test_inpainting_leaves_nothing_of_the_object(side):
    image = np.full((side, side, 3), 90, np.uint8)
    image[10:-10, 20:-20] = (255, 0, 0)
    regions = xl.label_regions(image[..., 0] == 255)
    hidden = Masker(image, regions, "inpaint", 0)([0])
    image[10:-10, 20:-20] = (0, 0, 255)
    np.testing.assert_array_equal(Masker(image, regions, "inpaint", 0)([0]), hidden)
    np.testing.assert_allclose(hidden[8:30, 18:30], 90, atol=6)


def test_a_margin_joins_the_nearest_region_and_spares_others():
    labels = np.full((21, 40), -1)
    labels[10, 10], labels[10, 17] = 0, 1
    spared = np.zeros((21, 40), bool)
    spared[:, 19:] = True
    grown = xl.Regions(labels, ("a", "b"), spared=spared).grown(5).labels
    assert grown[10, 4:21].tolist() == [-1] + [0] * 9 + [1] * 5 + [-1] * 2
    assert grown[4:17, 10].tolist() == [-1] + [0] * 11 + [-1]


def test_grids_and_superpixels_cover_exactly_the_box():
    image, own = toys.scene()
    grid = xl.grid_regions(image, toys.BOX, rows=3, columns=2)
    assert grid.areas.tolist() == [200] * 6
    for regions in (grid, xl.superpixel_regions(image, toys.BOX, count=6)):
        np.testing.assert_array_equal(regions.labels >= 0, own.labels >= 0)


def test_own_label_maps_keep_their_names():
    regions = xl.label_regions([[0, 7], [3, 7]], {3: "wheel", 7: "door"}, background=0)
    assert (regions.names, regions.labels.tolist()) == (("wheel", "door"), [[-1, 1], [0, 1]])
    with pytest.raises(ValueError, match="entry for each"):
        xl.label_regions([[0, 7]], ["only one"])
