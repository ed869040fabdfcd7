"""Planted faults are each a report's first finding, and the same models without them have none."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest

import xailab as xl
from xailab.datasets import Pedestrian, Pedestrians
from xailab.statistics import rate_with_interval

PARTS = ("face", "torso", "left leg", "right leg")


def street(count=40):
    """One red figure a picture, from 16 to 94 px tall, in four equal parts."""
    people = []
    for index in range(count):
        height = 16 + 2 * index
        image = np.random.default_rng(index).integers(0, 90, (100, 40, 3), np.uint8)
        image[2 : 2 + height, 10:30] = (250, 0, 0)
        # A mark that masking leaves alone tells the toy detector where to look.
        image[0, 0, 0] = height
        labels = np.full((100, 40), -1)
        labels[2 : 2 + height, 10:30] = np.arange(height)[:, None] * 4 // height
        people.append(
            Pedestrian(
                f"p{index}", image, (10, 2, 30, 2 + height), regions=xl.Regions(labels, PARTS)
            )
        )
    return Pedestrians("street", tuple(people))


def detector(blind_below=0, needs_head=False):
    def detect(image):
        height = int(image[0, 0, 0])
        seen = [
            (part[..., 0] > 200).mean() for part in np.array_split(image[2 : 2 + height, 10:30], 4)
        ]
        score = 0.95 * np.mean(seen) * (seen[0] if needs_head else 1)
        return [(10, 2, 30, 2 + height)], [score * (0.2 if height < blind_below else 1)]

    return detect


def audit(model, out, people=None, **options):
    people = street() if people is None else people
    return xl.run_study(model, people, out, **{"fill": "image-noise", "margin": 0} | options)


def page(study, folder, **options):
    study.report(folder / "audit.html", **options)
    return (folder / "audit.html").read_text()


def first_finding(study, folder):
    found = re.search(r'<ol class="findings">\s*<li><p>(.*?)</p>', page(study, folder))
    return found and found[1]


def test_a_detector_that_is_blind_below_a_height(tmp_path):
    study = audit(detector(blind_below=40), tmp_path)
    assert "12 pedestrians whose height is under 40 px, the detector misses 100%" in first_finding(
        study, tmp_path
    )
    rates = study.miss_rates("height", [20, 40])
    assert rates["rate"].tolist() == [1, 1, 0] and "too few" in rates["note"].iloc[0]
    assert study.causes.to_dict() == {"low score": 12}
    np.testing.assert_allclose(study.summary(status="missed")["mean"], 0.95 * 0.2 / 4, atol=0.005)


def test_a_detector_that_needs_the_head(tmp_path):
    study = audit(detector(needs_head=True), tmp_path)
    assert "needs the head" in first_finding(study, tmp_path)
    assert study.loss_rates()["rate"].tolist() == [1, 0, 0, 0, 1, 1]
    assert "With the upper half hidden, it loses 100%" in page(study, tmp_path)


def test_a_sound_detector_has_no_finding_and_compare_names_whom_the_other_misses(tmp_path):
    study = audit(detector(), tmp_path / "a")
    assert first_finding(study, tmp_path) is None
    blind = audit(detector(blind_below=20), tmp_path / "b", street(6))
    lost = xl.compare(study, blind, names=("sound", "blind")).disagreements
    assert lost[["found by", "cause"]].T.to_dict("list") == {
        key: ["sound", "low score"] for key in ("p0", "p1")
    }


def test_misses_that_follow_nothing_are_rarely_a_finding():
    from xailab.studies.findings import detector_findings

    rng, no_losses = np.random.default_rng(0), pd.DataFrame(columns=["part", "lost", "image"])
    columns = {"height": np.arange(60) // 2 * 3.0, "image": np.arange(60) // 2}
    # Both people of a picture share their fate, as they do in a dark frame.
    tables = (
        pd.DataFrame(columns | {"missed": (rng.random(30) < 0.3).repeat(2)}) for _ in range(20)
    )
    assert sum(bool(detector_findings(table, ["height"], no_losses, "")) for table in tables) <= 1


def test_a_users_column_splits_the_misses(tmp_path):
    sound = detector()

    def by_day(image):
        boxes, scores = sound(image)
        return boxes, np.multiply(scores, 0.1 if image[0, 0, 0] % 4 else 1)

    study = audit(by_day, tmp_path, street(24)).with_columns(
        light=lambda key: ("day", "<i>night")[int(key[1:]) % 2]
    )
    assert "whose light is &lt;i&gt;night, the detector misses 100%" in first_finding(
        study, tmp_path
    )
    with pytest.raises(ValueError, match="keys look like 'p0'"):
        study.with_columns(rain={"frame 0": True})


def test_what_hides_a_missed_person_is_a_player(tmp_path):
    image, regions = toys.scene()
    image[50:70, 41:45] = (0, 255, 0)

    def put_off(picture):
        return [toys.BOX], [
            toys.additive(picture)[1][0] * (1 - 0.8 * (picture[50:70, 41:45, 1] > 200).mean())
        ]

    people = [Pedestrian("p", image, toys.BOX, regions=regions)]
    means = audit(put_off, tmp_path, people, occluders=True).summary(status="missed")["mean"]
    assert means.idxmin() == "rest of the box" and means.min() < -0.3


def test_any_class_gets_a_mean_map_over_the_box(tmp_path):
    cars = [replace(one, regions=None) for one in street()[-5:]]
    study = audit(xl.load_detector(detector(needs_head=True), label="car"), tmp_path, cars)
    means = study.mean_map()
    assert means[4:14].sum() > 2 * means[34:44].sum() > 0
    assert means.sum() / 40**2 == pytest.approx(0.95, abs=0.08)
    assert "5 objects" in page(study, tmp_path) and not study.plot().axes[0].texts


def test_empty_and_all_missed_studies_say_so(tmp_path):
    assert "The study is empty" in page(audit(detector(), tmp_path / "a", []), tmp_path)
    assert "misses all 3" in first_finding(
        audit(detector(999), tmp_path / "b", street(3)), tmp_path
    )
    assert "The study is empty" in page(
        xl.run_study(toys.tiny_classifier(), [], tmp_path / "c"), tmp_path
    )


def test_a_study_of_few_pictures_gives_no_all_clear(tmp_path):
    few = page(audit(detector(needs_head=True), tmp_path / "a", street(3)), tmp_path)
    assert "too few pictures to say" in few and "No group stands out" not in few
    assert "No group stands out" in page(audit(detector(), tmp_path / "b", street(8)), tmp_path)


def test_a_report_without_photos_does_not_depend_on_them(tmp_path):
    study = audit(detector(blind_below=20), tmp_path / "a", street(4))
    with_photos, without = page(study, tmp_path), page(study, tmp_path, photos=False)
    for key in study.people.index:
        piece = study.folder.read(key)
        piece["explanation"]["picture"] = 255 - piece["explanation"]["picture"]
        study.folder.write(key, piece)
    assert page(study, tmp_path, photos=False) == without and page(study, tmp_path) != with_photos


def test_a_report_shows_dark_people_brighter_and_says_so(tmp_path):
    def finds(image):
        return [(10, 2, 30, 18)], [0.9]

    bright = street(1)
    dark = [replace(one, source=one.image // 8) for one in bright]
    for name, people in (("bright", bright), ("dark", dark)):
        text = page(audit(finds, tmp_path / name, people), tmp_path)
        shown = re.search(r'src="data:image/jpeg;base64,(.*?)"', text)[1]
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown))))
        assert pixels[len(pixels) // 2, pixels.shape[1] // 2, 0] > 180 and max(pixels.shape) > 160
        assert ("shown brighter" in text) == (name == "dark")


def test_a_frames_people_share_its_reference_and_self_check(detr, camera, tmp_path, monkeypatch):
    plain, detect = [], type(detr).detect
    monkeypatch.setattr(
        type(detr), "detect", lambda self, seen: plain.append(seen[0]) or detect(self, seen)
    )
    people = [camera, replace(camera, key="again")]
    table = xl.run_study(detr, people, tmp_path, level=3, budget=4).table
    assert sum(np.array_equal(one, camera.image) for one in plain) == 1
    np.testing.assert_allclose(*table["relevance"].to_numpy().reshape(2, -1))


@given(st.integers(5, 60), st.floats(0, 1))
def test_a_rates_interval_is_wilsons_and_counts_a_group_once(count, share):
    hits = np.arange(count) < round(share * count)
    expected = binomtest(int(hits.sum()), count).proportion_ci(method="wilson")
    for copies in (1, 3):
        rate = rate_with_interval(hits.repeat(copies), np.arange(count).repeat(copies))
        assert (rate["low"], rate["high"]) == pytest.approx(expected, abs=1e-4)
