"""shapiq's estimators on the recorded games. It runs in its own environment, on Python 3.12."""

import warnings

import pandas as pd
import shapiq
from common import BUDGETS, as_game, recorded_games, relative_error, report, shapley_values

SEEDS = 2
PEERS = {
    "LeverageSHAP": lambda n, seed: shapiq.LeverageSHAP(n, random_state=seed),
    "OddSHAP": lambda n, seed: shapiq.OddSHAP(n, random_state=seed),
    "RegressionMSR": lambda n, seed: shapiq.RegressionMSR(
        n, index="SV", proxy_model="lightgbm", random_state=seed
    ),
}


def measurements():
    for index, (group, table, _) in enumerate(recorded_games()):
        truth = shapley_values(table)
        for name, make in PEERS.items():
            for budget in BUDGETS:
                for seed in range(100 * index, 100 * index + SEEDS):
                    found = make(len(truth), seed).approximate(budget, as_game(table))
                    error = relative_error(
                        [found[(player,)] for player in range(len(truth))], truth
                    )
                    yield {"games": group, "method": name, "calls": budget, "error": error}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report(
        "shapiq-error",
        pd.DataFrame(measurements()).pivot_table("error", ["games", "method"], "calls"),
    )
