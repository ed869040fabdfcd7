"""BodyPix on Penn-Fudan's 100 biggest pedestrians: its masks, its lowest height, and the leak."""

import cv2
import numpy as np
import pandas as pd
from common import report

import xailab as xl
from xailab.models.detectors.quality import best_match

HEIGHTS = (128, 96, 80, 64, 48)


def parts_at(person, scale):
    """Level-3 part names for each pixel of the original, segmented at `scale`; None on failure."""
    image = person.image
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    try:
        regions = xl.segment_body(small, np.array(person.box) * scale, 3, min_height=0)
    except xl.SegmentationError:
        return None
    labels = cv2.resize(regions.labels, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array([*regions.names, ""])[labels]


def masks(people):
    rows = []
    for person in people:
        truth, full_size = person.mask, parts_at(person, 1)
        for height in (0, *HEIGHTS):
            parts = parts_at(person, height / person.height) if height else full_size
            row = {"height": height or "own", "failed": parts is None, "IoU": 0, "same part": 0}
            if parts is not None:
                row["IoU"] = ((parts != "") & truth).sum() / ((parts != "") | truth).sum()
                if full_size is not None:
                    row["same part"] = (parts == full_size)[full_size != ""].mean()
            rows.append(row)
    by_height = pd.DataFrame(rows).groupby("height", sort=False)
    return by_height.agg({"IoU": "mean", "same part": "mean", "failed": "sum"})


def leak(people):
    """q with every part hidden, under the defaults."""
    detector, hidden = xl.load_detector(accelerate=False), {}
    for person in people:
        regions = xl.segment_body(person.image, person.box)
        game = xl.DetectionGame(detector, person.image, person.box, regions)
        found = detector(game.masker(np.zeros(len(regions))))
        hidden[person.key] = best_match(found, game.box, "best").quality
    return pd.Series(hidden, name="q with all hidden").rename_axis("pedestrian")


if __name__ == "__main__":
    biggest = xl.datasets.penn_fudan().biggest(100)
    report("segmentation", masks(biggest))
    report("leak", leak(biggest).sort_values(ascending=False).to_frame())
