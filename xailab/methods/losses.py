"""Whether hiding one part, or half of the body, loses a detection."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import center_of_mass

from ..body.parts import PLAYER_NAMES, name_at
from ..shapley.estimation import Estimate
from .detection_game import DetectionGame
from .sets import SURELY_DETECTED

HALVES = ("upper half", "lower half")


def losses(game: DetectionGame, estimate: Estimate) -> dict[str, bool]:
    """For each own part and each half that is in view.

    A part costs no call if the detection was sure with that part and more hidden.
    """
    own, box = game.regions.without_added(), game.box
    heights = np.array(center_of_mass(own.labels >= 0, own.labels, range(len(own))))[:, 0]
    is_lower = np.array(
        [
            "leg" in name_at(name, 3) if name in PLAYER_NAMES else height > (box[1] + box[3]) / 2
            for name, height in zip(own.names, heights, strict=True)
        ]
    )
    hidden = dict(zip([*own.names, *HALVES], [*np.eye(len(own)), ~is_lower, is_lower], strict=True))
    rows = {
        name: 1 - np.pad(parts, (0, game.n_players - len(own))).astype(float)
        for name, parts in hidden.items()
        if parts.any()
    }
    sure = estimate.coalitions[estimate.outcomes > SURELY_DETECTED]
    asked = {name: row for name, row in rows.items() if not (sure <= row).all(1).any()}
    detected = dict(zip(asked, game.detects([*asked.values()]) if asked else (), strict=True))
    return {name: not detected.get(name, True) for name in rows}
