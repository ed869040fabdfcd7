"""What the benchmarks share. It needs only NumPy, so the peers' environment can use it too."""

import math
import os
import sys
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
BUDGETS = (32, 64, 128, 256, 512)


def recorded_games(group="held-out"):
    """(table, areas) of each game in a group of ours, or in the folder on the command line."""
    for file in sorted(Path(*sys.argv[1:2] or [HERE / "games" / group]).glob("*.npz")):
        game = np.load(file)
        yield game["values"].astype(float), game["areas"]


def merged(table, areas, players):
    """The game in which neighbouring players act as one, so that `players` are left."""
    groups = np.arange(len(areas)) * players // len(areas)
    rows = (np.arange(2**players)[:, None] >> groups) & 1
    return as_game(table)(rows), np.bincount(groups, areas)


def joined(games, players, first=0):
    """Recorded games side by side, from the `first` on: the game, its exact values and areas."""
    parts = []
    while (left := players - sum(len(areas) for _, areas in parts)) > 0:
        table, areas = games[(first + len(parts)) % len(games)]
        parts.append(merged(table, areas, min(left, len(areas))))
    edges = np.cumsum([len(areas) for _, areas in parts])[:-1]

    def game(rows):
        pieces = zip(parts, np.hsplit(rows, edges), strict=True)
        return sum(as_game(table)(piece) for (table, _), piece in pieces)

    truth = np.concatenate([shapley_values(table) for table, _ in parts])
    return game, truth, np.concatenate([areas / areas.sum() for _, areas in parts])


def data_folder(name):
    return Path(os.environ["XAILAB_DATA"], name)


def players_of(table):
    return len(table).bit_length() - 1


def as_game(table):
    return lambda rows: table[(np.atleast_2d(rows) @ 2 ** np.arange(players_of(table))).astype(int)]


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


def cached(name, work):
    """The arrays that `work` gives, with its processor time. A long run can then be resumed."""
    file = HERE / "cache" / f"{name}.npz"
    if not file.exists():
        start = time.process_time()
        arrays = work()
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **{"seconds": time.process_time() - start} | arrays)
    return dict(np.load(file))


def paired(rows, metric, method, other):
    """The mean difference of two methods on the cases that both have, and its standard error."""
    scores = rows.pivot(index="case", columns="method", values=metric)
    differences = (scores[method] - scores[other]).dropna()
    return differences.mean(), differences.sem()


def map_table(rows):
    """For each method: its means, its lead over the blob, and how far auto is ahead of it."""
    table = rows.groupby("method", sort=False).agg(
        cases=("case", "size"),
        gap=("gap", "mean"),
        ROAD=("ROAD", "mean"),
        seconds=("seconds", "mean"),
    )
    for title, metric, pair in (
        ("lead", "gap", lambda name: (name, "blob")),
        ("auto ahead, gap", "gap", lambda name: ("auto", name)),
        ("auto ahead, ROAD", "ROAD", lambda name: ("auto", name)),
    ):
        table[[title, f"{title}, error"]] = [
            paired(rows, metric, *pair(name)) for name in table.index
        ]
    return table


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
