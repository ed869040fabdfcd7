"""Record every coalition of some real games, so that estimators can be judged without a detector.

`values[c]` is q for the coalition in which bit i of c says that player i is visible. The games in
games/tuning may shape the `auto` estimator; those in games/held-out must have no part in that.
"""

from pathlib import Path

import numpy as np

import xailab as xl
from xailab.shapley.samples import every_coalition

GAMES = Path(__file__).parent / "games"

# Group, data set, players, fill and the detector's input size. From the last number on, in the
# order of box area, each takes the first pedestrian who is detected and has that many players.
PLAN = [
    ("tuning", "camvid", 12, "inpaint", 256, 0),
    ("tuning", "penn_fudan", 12, "inpaint", 192, 100),
    ("held-out", "kitti", 12, "inpaint", 224, 0),
    ("held-out", "penn_fudan", 12, "inpaint", 192, 150),
    ("tuning", "penn_fudan", 12, "image-noise", 192, 200),
    ("held-out", "penn_fudan", 12, "image-noise", 192, 250),
    ("tuning", "camvid", 12, "image-noise", 256, 25),
    ("held-out", "camvid", 13, "inpaint", 256, 45),
]


def first_game(data, players, fill, size, rank):
    detector, people = xl.load_detector(size=size), xl.datasets.pedestrians_named(data)
    for person in people.biggest(len(people))[rank:]:
        regions = xl.segment_body(person.image, person.box)
        if len(regions) == players:
            game = xl.DetectionGame(
                detector,
                person.image,
                person.box,
                regions,
                fill,
                margin="auto",
                others=person.others,
            )
            if game.miss is None and game.n_players == players:
                return person, game
    raise LookupError(f"No detected pedestrian of {data} has {players} players.")


if __name__ == "__main__":
    for group, *choice in PLAN:
        file = GAMES / group / f"{'-'.join(map(str, choice))}.npz"
        if not file.exists():
            person, game = first_game(*choice)
            values = game(every_coalition(game.n_players)).astype(np.float32)
            file.parent.mkdir(parents=True, exist_ok=True)
            about = {"names": game.regions.names, "areas": game.sizes, "pedestrian": person.key}
            np.savez_compressed(file, values=values, **about)
            print(
                f"{file.name}: {person.key}, q from {values[0]:.2f} to {values[-1]:.2f}", flush=True
            )
