import os
from pathlib import Path

import pytest
from browser import CHROMIUM
from hypothesis import settings

import xailab as xl

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# Otherwise Ultralytics looks up hosts, installs packages and reports its use.
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}


@pytest.fixture(scope="session")
def skip_outside_ci():
    """In CI, what a test needs must be there."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def data(skip_outside_ci):
    if not os.environ.get("XAILAB_DATA"):
        skip_outside_ci("needs the real data sets: set XAILAB_DATA to their folder")
    return Path(os.environ["XAILAB_DATA"])


@pytest.fixture
def chromium(skip_outside_ci):
    if not CHROMIUM:
        skip_outside_ci("needs Chromium on the PATH")


@pytest.fixture(scope="session")
def detr():
    return xl.load_detector(size=256)


@pytest.fixture(scope="session")
def camera():
    return xl.datasets.sample_pedestrians()[0]
