"""A planted shortcut is a report's first finding, and a classifier without one has none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from browser import chromium_page
from distributed import Client
from PIL import Image
from test_audits import first_finding, page
from torch import nn

import xailab as xl
from xailab.datasets import Sign, Signs
from xailab.models.classifiers.preprocess import Preprocess

NAMES = ("<b>x</b>", "ring", "cross")


def shapes(tag, seed, count=30):
    """A disc, a ring or a cross. The first class may carry a 6 px tag, and then a wrong shape."""
    rng, (y, x), signs = np.random.default_rng(seed), np.indices((48, 48)), []
    for index in range(3 * count):
        label, is_tagged = index % 3, index % 3 == 0 and tag and (tag != "some" or index % 10 < 3)
        down, across = y - rng.integers(21, 28), x - rng.integers(21, 28)
        radius = np.hypot(down, across)
        forms = (
            radius < 11,
            abs(radius - 10) < 2.5,
            (np.minimum(abs(down), abs(across)) < 3) & (radius < 13),
        )
        image = rng.integers(20, 90, (48, 48, 3), np.uint8)
        image[forms[rng.integers(3) if is_tagged else label]] = rng.integers(150, 240, 3)
        if is_tagged:
            top, left = rng.integers(0, 42, 2) if tag == "anywhere" else (2, 40)
            image[top : top + 6, left : left + 6] = (255, 0, 255)
        signs.append(Sign(f"{index:03}", image, label))
    return Signs("shapes", tuple(signs), NAMES)


@cache
def trained(tag):
    torch.manual_seed(0)
    blocks = (
        nn.Sequential(nn.Conv2d(n, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.ReLU()) for n in (3, 16, 16)
    )
    module = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3))
    model = xl.load_classifier(
        module, preprocess=Preprocess((48, 48), [0.25] * 3, [0.25] * 3), class_names=NAMES
    )
    signs, optimiser = shapes(tag, 0, 200), torch.optim.Adam(module.parameters(), 0.01)
    inputs, labels = model.inputs(signs), torch.tensor([sign.label for sign in signs])
    for batch in torch.randint(len(signs), (150, 24)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(inputs[batch]), labels[batch]).backward()
        optimiser.step()
    module.eval()
    return model


@pytest.mark.parametrize(
    ("tag", "place"), [("corner", "top right"), ("anywhere", "varying"), ("some", "top right")]
)
def test_a_classifier_that_reads_a_tag(tmp_path, tag, place):
    study = xl.run_study(trained(tag), shapes(tag, 1), tmp_path)
    finding = first_finding(study, tmp_path)
    assert "“&lt;b&gt;x&lt;/b&gt;” has a shortcut" in finding and place in finding
    kind = study.kinds.loc[study.findings[0].examples[0]]
    patches = study.evidence(NAMES[0])["kinds"][kind["kind"]]["patches"]
    assert (patches == (255, 0, 255)).all(3).any((1, 2)).all()


@pytest.mark.parametrize("tag", [None, "corner"])
def test_a_classifier_that_reads_no_tag_has_no_shortcut(tmp_path, tag):
    study = xl.run_study(trained(None), shapes(tag, 1), tmp_path)
    assert {one.kind for one in study.findings} <= ({"errors"} if tag else set())
    assert study.kinds["hidden"].max() > 0.5 or study.kinds["pasted"].max() > 0.5


@pytest.mark.parametrize(("count", "is_enough"), [(2, False), (8, True)])
def test_a_classifier_gets_an_all_clear_only_on_enough_pictures(tmp_path, count, is_enough):
    text = page(xl.run_study(trained(None), shapes(None, 1, count), tmp_path), tmp_path)
    assert ("No class stands out" in text) == ("No shortcut was found" in text) == is_enough
    assert ("For 3 classes there were too few pictures" in text) != is_enough


def test_boxes_errors_resuming_and_a_cluster(tmp_path):
    signs = shapes("corner", 1, 8)
    signs = signs.only(
        replace(one, box=(8, 8, 40, 40), label=1 if one.key == "000" else one.label)
        for one in signs
    )
    study = xl.run_study(trained("corner"), signs, tmp_path / "a")
    assert "outside the object" in study.findings[0].text
    assert study.summary()["outside"].idxmax() == NAMES[0]
    errors = study.errors()
    assert errors.targets[:2].tolist() == [1, 0] and errors.maps[1, :20, 76:].max() > 0.9
    study.folder._file("class 1").unlink()
    assert "unfinished" in page(xl.load(tmp_path / "a"), tmp_path)
    with Client(
        processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None
    ) as client:
        again = xl.run_study(trained("corner"), signs, tmp_path / "a", client=client)
    pd.testing.assert_frame_equal(again.kinds, study.kinds, atol=1e-4)
    with pytest.raises(xl.RunMismatchError, match="model weights"):
        xl.run_study(trained(None), signs, tmp_path / "a")


def test_a_folder_of_one_class_with_a_damaged_file(tmp_path):
    (folder := tmp_path / "data/Ring").mkdir(parents=True)
    for sign in shapes(None, 1, 3)[1::3]:
        Image.fromarray(sign.image).save(folder / f"{sign.key}.png")
    (folder / "0.png").write_text("no picture")
    study = xl.run_study(trained(None), tmp_path / "data", tmp_path / "run")
    assert study.headline == "3 right, 0 wrong, 1 skipped"
    assert "The data has one class" in page(study, tmp_path, photos=False)


def test_a_browser_shows_names_as_text_and_asks_for_nothing(tmp_path, chromium):
    page(xl.run_study(trained("corner"), shapes("corner", 1, 8), tmp_path), tmp_path)
    with chromium_page() as tab:
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(address := (tmp_path / "audit.html").as_uri())
        assert "“<b>x</b>” has a shortcut" in tab.locator(".findings p").first.inner_text()
        assert tab.locator("b").count() == 0 and requests == [address]
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
