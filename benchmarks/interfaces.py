"""xailab's own time in each function, on a small and a large input.

The detector here costs nothing, so whatever is measured is ours.
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import report, seconds

import xailab as xl
from xailab.plots.style import png

CAMERA = xl.datasets.sample_pedestrians()[0]


def free_detector(box):
    return lambda picture: ([box], [0.5 + picture[::37, ::37].mean() / 512])


def detection(shape, side, folder):
    """The embedded photo at `shape`, with a grid of side x side players."""
    image = cv2.resize(CAMERA.image, shape[::-1])
    box = tuple(np.multiply(CAMERA.box, [shape[1] / 512, shape[0] / 512] * 2))
    detector, file = free_detector(box), folder / "photo.jpg"
    cv2.imwrite(str(file), image)
    grid = xl.grid_regions(image, box, rows=side, columns=side)
    many = xl.explain_detection(
        detector, image, box, regions=grid, budget=2 * side**2 + 8, progress=False
    )
    return {
        "read_image": lambda: xl.read_image(file),
        "segment_body": lambda: xl.segment_body(image, box),
        "superpixel_regions": lambda: xl.superpixel_regions(image, box, count=side**2),
        **{
            f"DetectionGame, {fill}": lambda fill=fill: xl.DetectionGame(
                detector, image, box, grid, fill
            )
            for fill in ("inpaint", "image-noise", "neighbour-noise")
        },
        "explain_detection, 128 calls": lambda: xl.explain_detection(
            detector, image, box, regions=grid, progress=False
        ),
        "interactions": many.interactions,
        "smallest_sets": lambda: xl.smallest_sets(many, detector, budget=4),
        "plot": lambda: png(many.plot()),
        "save": lambda: many.save(folder / "result"),
        "load": lambda: xl.load(folder / "result"),
        "explore": lambda: xl.explore(many, detector),
        "saliency of a detection, 128 calls": lambda: xl.saliency(
            xl.load_detector(detector), image, box, progress=False
        ),
    }


def classification(model, count):
    images = [np.roll(CAMERA.image, shift, 1) for shift in range(count)]
    saliency = xl.saliency(model, images[0])
    return {
        "Swin-T alone, one image": lambda: model.predict(images[0]),
        "shapley_cam": lambda: xl.shapley_cam(model, images, progress=False),
        "saliency, one image": lambda: xl.saliency(model, images[0]),
        "cam_metrics, one image": lambda: xl.cam_metrics(model, saliency),
    }


def study(count, folder):
    image = cv2.resize(CAMERA.image, (128, 128))
    box = tuple(np.divide(CAMERA.box, 4))
    regions = xl.at_level(CAMERA.regions, 3)
    small = xl.Regions(regions.labels[::4, ::4], regions.names)
    people = [
        xl.datasets.Pedestrian(str(index), image, box, regions=small) for index in range(count)
    ]

    def run():
        return xl.run_study(
            free_detector(box), people, folder / "study", method="lime", budget=4, progress=False
        )

    times = {"run_study": seconds(run), "run_study, all done": seconds(run)}
    times["run_study, peak MB of its process"] = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    )
    found = run()
    return times | timed(
        {
            "compare": lambda: xl.compare(found, found),
            "report": lambda: found.report(folder / "report.html"),
            "explore a study": lambda: xl.explore(found),
        }
    )


def timed(actions):
    return {name: seconds(action) for name, action in actions.items()}


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        studies = {
            size: pool.submit(study, count, Path(scratch, size)).result()
            for size, count in (("small", 100), ("large", 1000))
        }
        swin, columns = xl.load_classifier(device="cpu"), {}
        for size, (shape, side, batch) in {
            "small": ((512, 512), 3, 2),
            "large": ((3000, 4000), 10, 256),
        }.items():
            columns[size] = timed(detection(shape, side, Path(scratch)))
            columns[size] |= timed(classification(swin, batch)) | studies[size]
    columns["small"]["import xailab"] = seconds(
        lambda: subprocess.run([sys.executable, "-c", "import xailab"])
    )
    report("interfaces", pd.DataFrame(columns).rename_axis("seconds"))
