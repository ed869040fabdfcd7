"""shapiq's estimators on the held-out games. It runs in its own environment, on Python 3.12."""

import warnings

import pandas as pd
import shapiq
from common import as_game, recorded_games, relative_error, report, shapley_values

BUDGETS = (64, 128)
SEEDS = 2
PLAIN = (
    "KernelSHAP", "UnbiasedKernelSHAP", "LeverageSHAP", "OddSHAP", "kADDSHAP", "SVARM",
    "PermutationSamplingSV", "StratifiedSamplingSV", "OwenSamplingSV",
)  # fmt: skip
PEERS = {name: {} for name in PLAIN} | {
    "PolySHAP": {"max_order": 2},
    "RegressionMSR": {"index": "SV", "proxy_model": "lightgbm"},
    "ProxySHAP": {"index": "SV", "max_order": 1, "proxy_model": "lightgbm"},
    "ProxySPEX": {"index": "SV", "max_order": 1},
    "ShaplEIG": {"warmstart": True, "show_progress": False},
}


def measurements():
    for index, (table, _) in enumerate(recorded_games()):
        truth = shapley_values(table)
        for name, options in PEERS.items():
            for budget in BUDGETS:
                for seed in range(100 * index, 100 * index + SEEDS):
                    peer = getattr(shapiq.approximator, name)(
                        n=len(truth), random_state=seed, **options
                    )
                    found = peer.approximate(budget, as_game(table))
                    values = [found[(player,)] for player in range(len(truth))]
                    yield {"method": name, "calls": budget, "error": relative_error(values, truth)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report("shapiq-error", pd.DataFrame(measurements()).pivot_table("error", "method", "calls"))
