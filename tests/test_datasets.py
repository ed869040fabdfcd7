import json
import shutil

import numpy as np
import pytest
from PIL import Image

import xailab as xl


def picture(path, size=(200, 100)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "grey").save(path)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def test_penn_fudan_boxes_fit_their_masks(data):
    people = xl.datasets.penn_fudan()
    assert (len(people), people[0].box) == (423, (159, 181, 302, 431))
    assert xl.label_regions(people[0].mask).box == people[0].box
    areas = [(p.box[2] - p.box[0]) * p.height for p in people]
    assert people.biggest(1)[0] is people[int(np.argmax(areas))]
    assert len(people.with_height(below=250)) + len(people.with_height(250)) == 423


def test_kitti_leaves_out_cyclists_and_ignore_regions(data):
    people = xl.datasets.kitti()
    assert (len(people), people[0].box) == (16, (712.4, 143, 810.73, 307.92))
    assert len(people.with_occlusion(at_most=0)) == 10
    woman, behind, *rest = (one for one in people if one.key.startswith("000011"))
    assert set(woman.others) == {one.box for one in (behind, *rest)}


def test_kitti_keeps_truncation_and_cyclists_as_others(tmp_path):
    rest = "0 1 2 30 90 1 1 1 0 0 9 0"
    write(
        tmp_path / "label_2/0.txt",
        f"Pedestrian 0.6 0 {rest}\nCyclist 0 0 0 5 5 9 9\nCar 0 0 {rest}",
    )
    people = xl.datasets.kitti(tmp_path)
    assert [(one.truncation, one.others) for one in people] == [(0.6, ((5, 5, 9, 9),))]
    assert not people.with_occlusion(at_most=0.4)


def test_the_public_eurocity_and_coco_samples(data, tmp_path):
    write(
        tmp_path / "day/labels/val/roma/roma_1.json", (data / "formats/ecp/frame.json").read_text()
    )
    assert [p.box for p in xl.datasets.eurocity(tmp_path)] == [(677.94, 164.64, 690.85, 195.36)]
    people = xl.datasets.coco(data / "formats/coco/annotations.json")
    assert people[0].box == pytest.approx((280.79, 44.73, 499.49, 391.41))
    assert people[0].image.shape == (425, 640, 3)


def test_gtsrb_layouts_agree(data, tmp_path):
    official, kaggle = (
        xl.datasets.gtsrb("test", data / "formats/gtsrb-official"),
        xl.datasets.gtsrb("test"),
    )
    assert (len(official), len(kaggle), kaggle.class_names[14]) == (8, 12630, "stop")
    for ours, theirs in zip(official, kaggle, strict=False):
        assert (ours.key, ours.label, ours.box) == (theirs.key, theirs.label, theirs.box)
        np.testing.assert_array_equal(ours.image, theirs.image)
    shutil.copytree(
        data / "formats/gtsrb-official/GTSRB/Final_Training/Images",
        tmp_path / "gtsrb/GTSRB/Training",
    )
    for folder in (data / "formats/gtsrb-official", tmp_path):
        signs = xl.datasets.gtsrb("train", folder)
        assert (len(signs), len({sign.track for sign in signs})) == (12, 6)


def test_the_track_that_overlaps_gtsrbs_test_split_is_found(data):
    signs = xl.datasets.gtsrb("train")
    assert len({sign.track for sign in signs}) == 1307
    assert {sign.track for sign in signs if sign.overlaps_test} == {"14/00023"}


def test_gtsdb_pairs(data):
    frames = xl.datasets.gtsdb()
    assert (frames[0].box, frames[0].label) == ((1040, 310, 1130, 400), 33)
    scenes = {scene.key: scene for scene in xl.datasets.sign_pairs(frames)}
    assert (len(scenes), scenes["00040"].labels) == (8, (33, 13))


def test_eurocity_tags(tmp_path):
    def child(identity, *tags):
        return {"identity": identity, "tags": tags, "x0": 1, "y0": 2, "x1": 30, "y1": 90}

    children = [
        child("rider"),
        child("person-group-far-away"),
        child("pedestrian", "depiction"),
        child("pedestrian", "sitting-lying"),
        child("pedestrian", "behind-glass"),
        child("pedestrian", "occluded>40", "truncated>10"),
    ]
    write(tmp_path / "ECP/night/labels/train/roma/roma_1.json", {"children": children})
    picture(tmp_path / "ECP/night/img/train/roma/roma_1.png")
    (person,) = xl.datasets.eurocity(tmp_path, split="train", time="night")
    assert (person.occlusion, person.truncation, person.image.shape) == (0.4, 0.1, (100, 200, 3))


def test_citypersons(tmp_path):
    boxes = {"bbox": [-10, 10, 40, 80], "bboxVis": [0, 10, 30, 40]}
    objects = [
        {"label": label, **boxes} for label in ("ignore", "rider", "pedestrian", "person group")
    ]
    write(tmp_path / "gtBboxCityPersons/val/ulm/ulm_1_gtBboxCityPersons.json", {"objects": objects})
    picture(tmp_path / "leftImg8bit/val/ulm/ulm_1_leftImg8bit.png")
    (person,) = xl.datasets.citypersons(tmp_path)
    assert (person.box, person.occlusion, person.source.exists()) == (
        (-10, 10, 30, 90),
        0.625,
        True,
    )
    assert (person.visible, person.truncation) == ((0, 10, 30, 50), 0.25)


def test_coco_with_two_names_for_people_a_chinese_file_and_a_wrong_size(tmp_path):
    def content(width):
        return {
            "images": [{"id": 1, "file_name": "行人.jpg", "width": width, "height": 100}],
            "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "pedestrian"}],
            "annotations": [
                {"image_id": 1, "category_id": c, "bbox": [c, 2, 3, 4]} for c in (1, 2)
            ],
        }

    picture(tmp_path / "行人.jpg")
    (file := tmp_path / "people.json").write_bytes(
        json.dumps(content(200), ensure_ascii=False).encode()
    )
    first, second = xl.datasets.coco(file)
    assert first.source.exists() and first.others == (second.box,)
    write(file, content(400))
    with pytest.raises(ValueError, match="400 x 100 pixels, but the picture has 200 x 100"):
        xl.datasets.coco(file)


def test_yolo_finds_its_names_above_the_split_and_never_guesses(tmp_path):
    picture(tmp_path / "set/valid/images/a.png")
    rows = ["0 0.1 0.1 0.1 0.1 0.1 0.1 0.1 0.1", "1 0.5 0.5 0.2 0.6 0.45 0.3 0.55 0.7"]
    write(tmp_path / "set/valid/labels/a.txt", "\n".join(rows))
    with pytest.raises(ValueError, match="label="):
        xl.datasets.yolo(tmp_path / "set/valid")
    write(tmp_path / "set/data.yaml", "names: [bicycle, person]\nkpt_shape: [2, 2]")
    assert [p.box for p in xl.datasets.yolo(tmp_path / "set/valid")] == [
        pytest.approx((80, 20, 120, 80))
    ]


def test_linked_folders_and_rarer_formats_are_read(tmp_path):
    for suffix in ("avif", "gif", "jfif", "pgm"):
        picture(tmp_path / f"elsewhere/a.{suffix}")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/stop").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "set")
    assert [sign.image.shape for sign in xl.datasets.class_folders(tmp_path / "set")] == [
        (100, 200, 3)
    ] * 4


def test_folders_meet_a_models_classes_by_name_or_number(tmp_path):
    for folder in ("names/Keep_Left", "names/Stop", "numbers/10", "numbers/2"):
        picture(tmp_path / folder / "a.png")
    classes = ["stop", *"abcdefghi", "keep left"]
    names, numbers = (xl.datasets.class_folders(tmp_path / one) for one in ("names", "numbers"))
    assert [sign.label for sign in names.for_classes(classes)] == [10, 0]
    assert [sign.label for sign in numbers.for_classes(classes)] == [10, 2]
    with pytest.raises(ValueError, match="'Keep_Left'"):
        names.for_classes(["halt", "links"])


def test_a_table_in_utf_8_is_read_as_such(tmp_path):
    picture(tmp_path / "停/止.png")
    (tmp_path / "boxes.csv").write_bytes("file,x0,y0,x1,y1\n停/止.png,1,2,30,40".encode())
    assert xl.datasets.class_folders(tmp_path)[0].box == (1, 2, 30, 40)


def test_coco_leaves_out_crowds_and_names_a_missing_field(tmp_path):
    notes = [
        {"image_id": 7, "category_id": c, "iscrowd": crowd, "bbox": [1, 2, 3, 4]}
        for c, crowd in ((1, 0), (2, 1), (2, 0))
    ]
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "Person"}],
    }
    write(file := tmp_path / "annotations/instances_val2017.json", content | {"annotations": notes})
    picture(tmp_path / "val2017/a.jpg")
    (person,) = xl.datasets.coco(file)
    assert (person.box, person.source.exists()) == ((1, 2, 4, 6), True)
    write(file, content)
    with pytest.raises(ValueError, match=r"instances_val2017\.json lacks the field 'annotations'"):
        xl.datasets.coco(file)


@pytest.mark.parametrize(
    "line",
    [
        "1 0.5 0.5 0.2 0.6",
        "1\t0.5\t0.5\t0.2\t0.6\r\n\r\n",
        "1 0.5 0.5 0.2 0.6 0.93",
        "1 0.4 0.2 0.6 0.3 0.5 0.8",
        "1 0.5 0.5 0.2 0.6 0.5 0.3 2 0.5 0.6 1",
    ],
)
def test_yolo_boxes_polygons_and_poses(tmp_path, line):
    picture(tmp_path / "images/val/a.JPG")
    write(tmp_path / "labels/val/a.txt", f"{line}\n")
    write(tmp_path / "data.yaml", "names: [car, person]")
    assert [p.box for p in xl.datasets.yolo(tmp_path)] == [pytest.approx((80, 20, 120, 80))]
    write(tmp_path / "labels/val/a.txt", "1 100 50 40 60")
    with pytest.raises(ValueError, match=r"line 1.*not in pixels"):
        xl.datasets.yolo(tmp_path)


CLEAN = "file,x0,y0,x1,y1\ncafé/a.png,1.5,2,30,40\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        'Boxes;;\r\n\r\nFILE; X0; Y0; X1; Y1\r\n;;;;\r\n"Café\\A.png";1,5;2.0;30;40;\r\n'.encode(),
        "y1,x1,note,y0,x0,file\n40,30,,2,1.5,./café/a.png".encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    picture(tmp_path / "café/a.png"), picture(tmp_path / "stop/b.jpg")
    (tmp_path / "boxes.csv").write_bytes(content)
    signs = xl.datasets.class_folders(tmp_path)
    assert signs.class_names == ("café", "stop")
    assert [(sign.label, sign.box) for sign in signs] == [(0, (1.5, 2, 30, 40)), (1, None)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a/a.png;1;2;1,300;40", "thousands"),
        ("a/a.png;1;2;x;40", "not a number"),
        ("a/a.png;1;2", "missing"),
        ("#N/A;1;2;3;4", "no picture"),
        ("a/b.png;1;2;3;4", "no picture"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(tmp_path, row, cause):
    picture(tmp_path / "a/a.png")
    write(tmp_path / "boxes.csv", f"file;x0;y0;x1;y1\n{row}")
    with pytest.raises(ValueError, match=f"line 2.*{cause}"):
        xl.datasets.class_folders(tmp_path)


def test_an_empty_label_file_is_an_error(tmp_path):
    write(tmp_path / "gt.txt", "")
    with pytest.raises(ValueError, match="lists no signs"):
        xl.datasets.gtsdb(tmp_path)
