"""What the benchmarks share. It needs only NumPy, so the peers' environment can use it too."""

import math
import sys
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
BUDGETS = (32, 64, 128, 256, 512)


def recorded_games():
    """(group, table, areas) for our games, or for those in the folders on the command line."""
    folders = [Path(name) for name in sys.argv[1:]] or sorted((HERE / "games").iterdir())
    for folder in folders:
        for file in sorted(folder.glob("*.npz")):
            game = np.load(file)
            group = folder.name + (", over 10 players" if players_of(game["values"]) > 10 else "")
            yield group, game["values"].astype(float), game["areas"]


def players_of(table):
    return len(table).bit_length() - 1


def as_game(table):
    return lambda rows: table[(rows @ 2 ** np.arange(players_of(table))).astype(int)]


def shapley_values(table):
    """By the definition, and independent of xailab."""
    n, codes = players_of(table), np.arange(len(table))
    weights = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    values = []
    for player in range(n):
        without = codes[codes >> player & 1 == 0]
        values.append(
            weights[np.bitwise_count(without)] @ (table[without | 1 << player] - table[without])
        )
    return np.array(values)


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def report(name, table):
    """Print a table, and keep it in results/ unless the games came from the command line."""
    print(f"\n{name}\n{table.round(4).to_string()}", flush=True)
    if not sys.argv[1:]:
        (HERE / "results").mkdir(exist_ok=True)
        table.to_csv(HERE / "results" / f"{name}.csv", float_format="%.4g")
