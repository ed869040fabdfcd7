"""Run the README's Python in new environments outside the checkout: `make check-install`.

It installs what is committed, from a wheel, from a git URL and from environment.yml.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODE = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
# With an empty cache, and with nothing of Google's.
OWN_PHOTO = """
import os
os.environ |= {"XAILAB_CACHE": "cache", "HF_HOME": "hub"}
from skimage import data, io
import xailab as xl
io.imsave("street.jpg", data.astronaut())
result = xl.explain_detection(xl.load_detector(), "street.jpg", budget=8)
assert "torso" in result.values and not os.path.exists("cache")
"""
CLEAN = {
    name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "XAILAB_DATA")
}


def run(*command, folder):
    print("+", *(str(word).splitlines()[0] for word in command), flush=True)
    return subprocess.run(
        command, cwd=folder, env=CLEAN, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def in_a_venv(requirement, place):
    run(sys.executable, "-m", "venv", "env", folder=place)
    run("env/bin/python", "-m", "pip", "install", "--quiet", requirement, folder=place)


def from_a_wheel(clone, place):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", place, folder=clone)
    in_a_venv(next(place.glob("*.whl")), place)


def from_git(clone, place):
    in_a_venv(f"git+{clone.as_uri()}", place)


def from_conda(clone, place):
    prefix = place / "env"
    run(
        "micromamba",
        "create",
        "--yes",
        "--prefix",
        prefix,
        "--file",
        "environment.yml",
        folder=clone,
    )
    planned = run(
        "micromamba", "run", "--prefix", prefix, "make", "--dry-run", "test", folder=clone
    )
    assert f"{prefix}/bin/python" in planned and "venv" not in planned, planned


for install in (from_a_wheel, from_git, from_conda):
    with tempfile.TemporaryDirectory() as scratch:
        place, clone = Path(scratch), Path(scratch, "clone")
        run("git", "clone", "--quiet", ROOT, clone, folder=place)
        install(clone, place)
        run("env/bin/python", "-c", CODE, folder=place)
        run("env/bin/python", "-c", OWN_PHOTO, folder=place)
        assert (place / "relevance.png").stat().st_size > 10_000
        print(f"{install.__name__}: the README's Python ran")
