"""Each estimator's error on recorded games, beside shap's."""

import numpy as np
import pandas as pd
import shap
from common import BUDGETS, as_game, recorded_games, relative_error, report, seconds, shapley_values

import xailab as xl

SEEDS = 4
PEER_SEEDS = 20


def shap_values(game, players, budget, seed):
    np.random.seed(seed)  # noqa: NPY002
    explainer = shap.KernelExplainer(game, np.zeros((1, players)))
    return explainer.shap_values(
        np.ones(players), nsamples=budget - 2, l1_reg=False, silent=True, gc_collect=False
    )


def scores(game, truth, budget, seed, sizes=None):
    found = xl.estimate(game, len(truth), "auto", budget, seed, sizes=sizes)
    covered = np.mean(np.abs(found.values - truth) <= 2 * found.errors)
    return {
        "error": relative_error(found.values, truth),
        "covered": covered if found.method == "auto" else np.nan,
    }


def measurements():
    for index, (group, table, areas) in enumerate(recorded_games()):
        game, truth = as_game(table), shapley_values(table)
        for budget in BUDGETS:
            for turn in range(PEER_SEEDS):
                seed, about = 1000 + 100 * index + turn, {"games": group, "calls": budget}
                error = relative_error(shap_values(game, len(truth), budget, seed), truth)
                yield about | {"method": "shap", "error": error}
                if turn < SEEDS:
                    yield about | {"method": "auto"} | scores(game, truth, budget, seed, areas)
                    yield about | {"method": "auto, no sizes"} | scores(game, truth, budget, seed)


def own_time():
    """Milliseconds for each call, on a game that costs nothing."""
    weights = np.random.default_rng(0).exponential(0.4, 24)

    def game(rows):
        return 1 / (1 + np.exp(3 - rows @ weights + rows[:, 0] * rows[:, 1]))

    times = {
        calls: 1000 * seconds(lambda calls=calls: xl.estimate(game, 24, budget=calls)) / calls
        for calls in (*BUDGETS, 2048)
    }
    return pd.Series(times, name="ms per call at 24 players").rename_axis("calls").to_frame()


if __name__ == "__main__":
    rows = pd.DataFrame(measurements())
    report("estimator-error", rows.pivot_table("error", ["games", "method"], "calls"))
    report("estimator-coverage", rows.pivot_table("covered", ["games", "method"], "calls"))
    report("estimator-time", own_time())
