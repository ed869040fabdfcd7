"""Every public name explains itself on Shift-Tab, and its example runs."""

import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest
import toys
from PIL import Image

import xailab as xl

PUBLIC = {
    name: thing
    for package in (xl, xl.datasets, xl.plots)
    for name in package.__all__
    if callable(thing := getattr(package, name)) and not name.endswith("Error")
}


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_are_documented_and_the_example_runs(name, tmp_path, request):
    text = inspect.getdoc(PUBLIC[name])
    if "\nAttributes\n" not in text:
        listed = re.findall(
            r"[\w]+", " ".join(re.findall(r"^([\w*, ]+)(?: :.*)?$", text, re.MULTILINE))
        )
        assert set(inspect.signature(PUBLIC[name]).parameters) <= set(listed)
    photo, regions = toys.scene()
    names = {
        "xl": xl,
        "np": np,
        "pd": pd,
        "Image": Image,
        "photo": photo,
        "regions": regions,
        "box": toys.BOX,
        "detector": xl.load_detector(toys.additive),
        "people": toys.crowd(6),
        "classifier": toys.tiny_classifier(),
        "signs": xl.datasets.drawn_signs("test").sample(6),
        "folder": tmp_path,
        "data": request.getfixturevalue("data") if "data / " in text else None,
    }
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    assert example.examples
    # Importing Ultralytics changes how arrays print.
    with np.printoptions(formatter=None, linewidth=75):
        assert not doctest.DocTestRunner(verbose=False).run(example).failed
