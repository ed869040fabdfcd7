import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import toys
from distributed import Client
from PIL import Image
from toys import BOX, WEIGHTS, crowd
from transformers import AutoImageProcessor

import xailab as xl
from xailab.statistics import mean_with_interval

OPTIONS = {"fill": "image-noise", "level": 3}
# Calls to probe a function, and for one pedestrian: eight coalitions and the verdict.
PROBE, EACH = 3, 9


def study(out, people, detector=toys.additive, **options):
    return xl.run_study(detector, people, out, **OPTIONS | options)


def test_table_summary_and_reloading(tmp_path):
    found = study(tmp_path, crowd(5))
    assert len(found.table) == 15
    np.testing.assert_allclose(found.summary()[["mean", "low", "high"]].T, [WEIGHTS] * 3)
    np.testing.assert_allclose(found.table["share"][:3], WEIGHTS / 0.8)
    pd.testing.assert_frame_equal(xl.load(tmp_path).table, found.table)
    assert found.summary(heights=[50]).index.unique("height").tolist() == ["50 px and up"]


def test_only_what_is_missing_is_done_and_a_shorter_run_loses_nothing(tmp_path):
    detector = toys.Counting()
    study(tmp_path, crowd(2), detector)
    detector.seen.clear()
    study(tmp_path, crowd(3), detector)
    assert len(detector.seen) == PROBE + EACH
    assert study(tmp_path, crowd(1), detector).counts["detected"] == 1
    assert xl.load(tmp_path).counts["detected"] == 3


def test_other_settings_pictures_boxes_and_functions_are_refused(tmp_path):
    def scaled(factor):
        return lambda image: ([BOX], [factor * toys.additive(image)[1][0]])

    (person,) = crowd(1)
    study(tmp_path, [person], scaled(1))
    for people, detector, options, cause in [
        ([person], scaled(1), {"seed": 1}, "seed was 0, now 1"),
        ([replace(person, source=toys.scene(9)[0])], scaled(1), {}, "p0: its picture"),
        ([replace(person, box=(20, 10, 41, 70))], scaled(1), {}, "p0: its box"),
        ([person], scaled(0.9), {}, "probe"),
    ]:
        with pytest.raises(xl.RunMismatchError, match=cause):
            study(tmp_path, people, detector, **options)


def test_another_function_is_refused_when_the_first_pedestrian_is_missed(tmp_path):
    def scaled(factor):
        return lambda image: (
            ([BOX], [factor * toys.redness(image)[0]]) if image.max() > 99 else None
        )

    faint, clear = crowd(2)
    people = [replace(faint, source=faint.image // 4), clear]
    study(tmp_path, people, scaled(1))
    with pytest.raises(xl.RunMismatchError, match="probe"):
        study(tmp_path, people, scaled(0.9))


def test_changed_annotations_count_everyone_once(tmp_path):
    def run(*boxes):
        notes = [
            {"id": number, "image_id": image, "category_id": 1, "bbox": [x, 10, 20, 60]}
            for number, (image, x) in enumerate(boxes)
        ]
        images = [{"id": image, "file_name": f"{image}.png"} for image in (0, 1)]
        content = {
            "images": images,
            "annotations": notes,
            "categories": [{"id": 1, "name": "person"}],
        }
        (tmp_path / "people.json").write_text(json.dumps(content))
        people = xl.datasets.coco(tmp_path / "people.json")
        detector.seen.clear()
        study(tmp_path / "run", people, detector, segmenter="superpixels", budget=4)
        return xl.load(tmp_path / "run").counts.sum()

    detector = toys.Counting()
    for number in (0, 1):
        Image.fromarray(toys.scene(number)[0]).save(tmp_path / f"{number}.png")
    assert run((0, 20), (1, 20)) == 2
    assert run((0, 0), (0, 20), (1, 20)) == 3
    assert toys.scene(1)[0].tobytes() not in detector.seen
    assert run((0, 1), (0, 20), (1, 20)) == 3


def test_other_weights_are_refused(tmp_path, detr, monkeypatch):
    study(tmp_path, crowd(1), detr, budget=2)
    bias = detr.module.class_labels_classifier.bias
    monkeypatch.setattr(bias, "data", bias.data + 1)
    with pytest.raises(xl.RunMismatchError, match="detector weights"):
        study(tmp_path, crowd(1), detr, budget=2)


def test_other_normalisation_is_refused(tmp_path, detr):
    study(tmp_path, crowd(1), detr, budget=2)
    processor = AutoImageProcessor.from_pretrained(detr.settings["name"], image_mean=[0.5] * 3)
    other = xl.load_detector(detr.module, size=256, processor=processor)
    with pytest.raises(xl.RunMismatchError, match="detector setup"):
        study(tmp_path, crowd(1), other, budget=2)


def test_skipped_and_missed_pedestrians_are_counted_and_left_out_of_means(tmp_path):
    good, broken, outside, faint = crowd(4)
    (file := tmp_path / "broken.png").write_text("not a picture")
    people = [
        replace(broken, source=file),
        good,
        replace(outside, box=(99, 99, 120, 150)),
        replace(faint, source=faint.image // 4),
    ]
    found = study(tmp_path / "run", people)
    assert found.counts.to_dict() == {"detected": 1, "missed": 1, "skipped": 2}
    assert "not a picture" in found.table["reason"][0]
    np.testing.assert_allclose(found.summary()["mean"], WEIGHTS)
    Image.fromarray(broken.image).save(file)
    assert study(tmp_path / "run", people).counts["detected"] == 2


def test_a_bad_visible_box_or_neighbour_skips_only_that_pedestrian(tmp_path):
    good, first, second = crowd(3)
    people = [
        replace(first, visible=(99, 99, 120, 150)),
        replace(second, others=((9, 9, 5, 5),)),
        good,
    ]
    assert study(tmp_path, people).counts.tolist() == [1, 0, 2]


def test_anything_with_an_image_and_a_box_can_be_studied(tmp_path):
    people = [
        SimpleNamespace(image=one.image, box=one.box, regions=one.regions) for one in crowd(2)
    ]
    assert study(tmp_path, people).counts["detected"] == 2


def test_a_part_that_is_not_visible_is_not_a_zero(tmp_path):
    first, second = crowd(2)
    headless = xl.Regions(
        np.where(second.regions.labels == 0, -1, second.regions.labels), toys.NAMES
    )
    found = study(tmp_path, [first, replace(second, regions=headless)], margin=0)
    assert found.summary().loc["face", ["mean", "count"]].tolist() == pytest.approx([0.2, 1])
    labels = {label.get_text() for label in found.plot().axes[1].get_yticklabels()}
    assert {"face (n = 1)", "torso (n = 2)"} <= labels


def test_compare_pairs_values_and_shares_and_counts_who_is_found(tmp_path):
    people = crowd(5)
    missed = people[0].image[:4].tobytes()

    def weaker(image):
        return [BOX], [
            toys.additive(image)[1][0] * (0.1 if image[:4].tobytes() == missed else 0.75)
        ]

    first = study(tmp_path / "a", people)
    comparison = xl.compare(first, study(tmp_path / "b", people, weaker))
    assert comparison.found.tolist() == [4, 1, 0, 0]
    np.testing.assert_allclose(comparison.table.xs("relevance")["difference"], -0.25 * WEIGHTS)
    np.testing.assert_allclose(comparison.table.xs("share")["difference"], 0, atol=1e-9)
    assert comparison.names == ("additive", "weaker")
    grid = [
        replace(one, regions=xl.grid_regions(one.image, BOX, rows=2, columns=1)) for one in people
    ]
    with pytest.raises(ValueError, match="part map"):
        xl.compare(first, study(tmp_path / "c", grid))


def test_intervals_resample_whole_images():
    values = np.random.default_rng(0).normal(size=100)
    repeated = mean_with_interval(values.repeat(10), np.arange(100).repeat(10))
    assert repeated["high"] - repeated["low"] == pytest.approx(3.92 * values.std() / 10, rel=0.1)


def test_convergence_shares_its_calls_and_knows_the_true_error(tmp_path):
    detector = toys.Counting()
    curves = xl.run_convergence(
        detector, crowd(1), tmp_path, levels=[3], fills=["image-noise"], max_samples=32
    )
    assert len(detector.seen) <= PROBE + EACH + 30
    assert curves.errors["true error"].xs(32, level="samples").max() < 0.02
    pd.testing.assert_frame_equal(xl.load(tmp_path).table, curves.table)


def test_one_pedestrians_exact_values_do_not_stand_for_everyones(tmp_path):
    easy, hard = crowd(2)
    hard = replace(hard, regions=xl.grid_regions(hard.image, hard.box, rows=4, columns=1))
    options = {"levels": [3], "fills": ["image-noise"], "methods": ["beta"], "max_samples": 8}
    curves = xl.run_convergence(toys.additive, [easy, hard], tmp_path, margin=0, **options)
    assert curves.table.groupby("pedestrian")["exact"].count().tolist() == [3, 0]
    assert curves.errors["true error"].isna().all()


def start_study(out, log):
    code = (
        "import sys, toys, xailab as xl; xl.run_study(toys.Logging(sys.argv[2]), "
        "toys.crowd(8), sys.argv[1], fill='image-noise', level=3)"
    )
    return subprocess.Popen([sys.executable, "-c", code, out, log], cwd=Path(__file__).parent)


def wait_for_lines(log, count):
    deadline = time.monotonic() + 120
    while not log.exists() or len(log.read_text().splitlines()) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def calls_by_pedestrian(log):
    return Counter(line.split()[0] for line in log.read_text().splitlines())


def assert_undisturbed(found, folder):
    pd.testing.assert_frame_equal(found.table, study(folder, crowd(8)).table)


def test_a_study_killed_with_sigkill_resumes(tmp_path):
    process = start_study(tmp_path / "run", log := tmp_path / "first.log")
    wait_for_lines(log, PROBE + 3 * EACH + 3)
    process.kill()
    process.wait()
    finished = xl.load(tmp_path / "run").counts["detected"]
    assert 3 <= finished < 8
    found = study(tmp_path / "run", crowd(8), toys.Logging(again := tmp_path / "second.log", 0))
    assert calls_by_pedestrian(again).total() == PROBE + EACH * (8 - finished)
    assert_undisturbed(found, tmp_path / "calm")


def test_two_runs_on_one_folder_take_turns(tmp_path):
    process = start_study(tmp_path / "run", log := tmp_path / "log")
    wait_for_lines(log, PROBE + 1)
    found = study(tmp_path / "run", crowd(8), toys.Logging(log))
    assert process.wait() == 0
    assert calls_by_pedestrian(log).total() == 2 * PROBE + 8 * EACH
    assert_undisturbed(found, tmp_path / "calm")


def test_a_killed_dask_worker_costs_only_its_unfinished_pedestrian(tmp_path):
    log, finished = tmp_path / "log", set()
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        workers = set(client.run(os.getpid).values())

        def kill_a_busy_worker():
            wait_for_lines(log, PROBE + 4 * EACH + 3)
            finished.update(xl.load(tmp_path / "run").table["pedestrian"])
            busy = int(log.read_text().splitlines()[-1].split()[1])
            assert busy in workers
            os.kill(busy, signal.SIGKILL)

        (killer := threading.Thread(target=kill_a_busy_worker)).start()
        found = study(tmp_path / "run", crowd(8), toys.Logging(log, 0.05), client=client)
        killer.join()
        assert not workers <= set(client.run(os.getpid).values())
    assert_undisturbed(found, tmp_path / "calm")
    calls, lines = calls_by_pedestrian(log), [line.split() for line in log.read_text().splitlines()]
    assert finished
    for person in crowd(8):
        if person.key in finished:
            assert calls[person.image[:4, :4].tobytes().hex()] == EACH + PROBE * (
                person.key == "p0"
            )
    assert len({(pid, model) for _, pid, model in lines}) == len({pid for _, pid, _ in lines})
