"""At DETR's own size: who is still detected with every part hidden, and who is found at all."""

import numpy as np
import pandas as pd
from common import report

import xailab as xl
from tools.segmenter.people import most_overlapped
from xailab.body.segment import Segmenting
from xailab.methods.hiding import MARGIN, REST
from xailab.models.detectors.network import NetworkDetector
from xailab.models.detectors.quality import Subject
from xailab.runs.fingerprint import digest


def measure(person, module):
    image, box = person.image, person.box
    regions = Segmenting().resolved().players(image, box, person.others)

    def game(margin, **options):
        detector = xl.load_detector(module, **options)
        return xl.DetectionGame(detector, image, box, regions, margin=margin, others=person.others)

    plain = game(MARGIN, accelerate=False)
    others = [
        game(MARGIN),
        *(game(MARGIN, precision="bfloat16", accelerate=a) for a in (True, False)),
    ]
    row = {
        "detected": plain.miss is None,
        "verdicts agree": len({one.miss is None for one in (plain, *others)}) == 1,
    }
    by_labels = Subject(plain.box, None, plain.others).cause_of_miss(plain.detector(image))
    row["box was an unlabelled person's"] = by_labels is None and not row["detected"]
    if not row["detected"]:
        return row
    default = game("auto", accelerate=False)
    # The detector is asked directly, so that no game vouches for itself.
    fixed, chosen = (one.target([one.masker.all_hidden])[0] for one in (plain, default))
    return row | {
        "q > 0.5 at margin 0.03": fixed > 0.5,
        "q > 0.5 by default": chosen > 0.5,
        "wider margin": default.settings["margin"] > MARGIN,
        "rest of the box": REST in default.regions.names,
    }


def remember_passes():
    """A plain pass gives the same for the same picture and precision, so each is made once."""
    detect, known = NetworkDetector.detect, {}

    def remembering(detector, pictures):
        key = detector.precision, digest(pictures)
        if key not in known:
            known[key] = detect(detector, pictures)
        return known[key]

    NetworkDetector.detect = remembering


def groups():
    everyone = xl.datasets.penn_fudan()
    return {
        "CamVid": xl.datasets.pedestrians_named("camvid"),
        "Penn-Fudan, 100 biggest": everyone.biggest(100),
        "Penn-Fudan, most overlapped": most_overlapped(everyone),
    }


def summary(rows):
    table = pd.DataFrame(rows).groupby("data", sort=False)
    return table.agg(lambda column: int(np.nansum(column.astype(float)))).assign(
        people=table.size()
    )


if __name__ == "__main__":
    remember_passes()
    module = xl.load_detector().module
    rows = [
        {"data": name} | measure(one, module) for name, some in groups().items() for one in some
    ]
    report("hiding", summary(rows))
