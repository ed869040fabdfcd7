"""Each estimator's error on recorded games and on games joined from them, beside shap's."""

import numpy as np
import pandas as pd
import shap
from common import (
    BUDGETS,
    as_game,
    joined,
    recorded_games,
    relative_error,
    report,
    seconds,
    shapley_values,
)

import xailab as xl

SEEDS = 5
PEER_SEEDS = 10
# shap's error at five times our calls is the mark to meet.
PEER_BUDGETS = sorted({*BUDGETS, 320, 640, 1024})


def shap_values(game, players, budget, seed):
    np.random.seed(seed)  # noqa: NPY002
    explainer = shap.KernelExplainer(game, np.zeros((1, players)))
    return explainer.shap_values(
        np.ones(players), nsamples=budget - 2, l1_reg=False, silent=True, gc_collect=False
    )


def scores(game, truth, budget, seed, sizes=None):
    found = xl.estimate(game, len(truth), "auto", budget, seed, sizes=sizes)
    covered = np.mean(np.abs(found.values - truth) <= 2 * found.errors)
    return {"calls": budget, "error": relative_error(found.values, truth), "covered": covered}


def measurements(name, cases, seeds, budgets):
    for index, (game, truth, areas) in enumerate(cases):
        first = 1000 + 100 * index
        for seed in range(first, first + PEER_SEEDS):
            for budget in PEER_BUDGETS:
                error = relative_error(shap_values(game, len(truth), budget, seed), truth)
                yield {"games": name, "method": "shap", "calls": budget, "error": error}
        for seed in range(first, first + seeds):
            for budget in budgets:
                for method, sizes in {"auto": areas, "auto, no sizes": None}.items():
                    yield {"games": name, "method": method} | scores(
                        game, truth, budget, seed, sizes
                    )


def all_measurements():
    games = list(recorded_games())
    single = [(as_game(table), shapley_values(table), areas) for table, areas in games]
    yield from measurements("recorded", single, SEEDS, BUDGETS)
    for players in (16, 24, 64):
        cases = [joined(games, players, first) for first in range(len(games))]
        yield from measurements(
            f"joined, {players} players", cases, 1, (*BUDGETS, 1024)[: 5 + (players == 24)]
        )


def own_time():
    """Milliseconds for each call, on a game that costs nothing."""
    weights = np.random.default_rng(0).exponential(0.4, 24)

    def game(rows):
        return 1 / (1 + np.exp(3 - rows @ weights + rows[:, 0] * rows[:, 1]))

    times = {
        calls: 1000 * seconds(lambda calls=calls: xl.estimate(game, 24, budget=calls)) / calls
        for calls in (*BUDGETS, 2048, 8192)
    }
    return pd.Series(times, name="ms per call at 24 players").rename_axis("calls").to_frame()


if __name__ == "__main__":
    rows = pd.DataFrame(all_measurements())
    report("estimator-error", rows.pivot_table("error", ["games", "method"], "calls"))
    report("estimator-coverage", rows.pivot_table("covered", ["games", "method"], "calls"))
    report("estimator-time", own_time())
