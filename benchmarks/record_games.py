"""Record every coalition of some real games, so that estimators can be judged without a detector.

`values[c]` is q for the coalition in which bit i of c says that player i is visible. The games in
games/tuning shaped the `auto` estimator; those in games/held-out had no part in that.
"""

from pathlib import Path

import numpy as np

import xailab as xl
from xailab.shapley.samples import every_coalition

GAMES = Path(__file__).parent / "games"
# Group, data set, rank by box area, level, fill, and the detector's input size.
PLAN = [
    ("tuning", "penn_fudan", 110, 2, "inpaint", 224),
    ("tuning", "penn_fudan", 130, 2, "image-noise", 224),
    ("tuning", "kitti", 0, 2, "inpaint", 400),
    ("tuning", "penn_fudan", 150, 2, "inpaint", 224),
    ("held-out", "penn_fudan", 120, 2, "inpaint", 224),
    ("held-out", "penn_fudan", 140, 2, "image-noise", 224),
    ("held-out", "kitti", 1, 2, "image-noise", 400),
    ("held-out", "kitti", 2, 2, "inpaint", 400),
    ("held-out", "penn_fudan", 160, 2, "inpaint", 224),
    ("held-out", "penn_fudan", 170, 2, "image-noise", 224),
    ("held-out", "penn_fudan", 172, 1, "inpaint", 224),
    ("held-out", "penn_fudan", 181, 1, "image-noise", 224),
]


def main() -> None:
    for group, data, rank, level, fill, size in PLAN:
        person = xl.datasets.pedestrians_named(data).biggest(rank + 1)[rank]
        file = GAMES / group / f"{data}-{person.key.replace('/', '-')}-{fill}.npz"
        if file.exists():
            continue
        regions = xl.segment_body(person.image, person.box, level)
        game = xl.DetectionGame(
            xl.load_detector(size=size), person.image, person.box, regions, fill
        )
        values = game(every_coalition(len(regions)))
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(file, values=values, names=regions.names, areas=regions.areas)
        print(f"{file.name}: {len(regions)} players, q from {values[0]:.2f} to {values[-1]:.2f}")


if __name__ == "__main__":
    main()
