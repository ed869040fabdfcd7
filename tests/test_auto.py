from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from test_estimators import exact, from_table, saturating

import xailab as xl
from xailab.shapley.interactions import interactions
from xailab.shapley.process import Covariance
from xailab.shapley.sets import smallest_set

RECORDED = sorted((Path(__file__).parents[1] / "benchmarks/games").glob("*/*.npz"))
HELD_OUT = [file for file in RECORDED if file.parent.name == "held-out"]


def error(found, truth):
    return np.linalg.norm(found.values - truth) / np.linalg.norm(truth)


def unanimities(players, carriers, weights):
    """A sum of unanimity games, and its values: each carrier shares its weight equally."""
    truth = np.zeros(players)
    for carrier, weight in zip(carriers, weights, strict=True):
        truth[carrier] += weight / len(carrier)
    terms = list(zip(carriers, weights, strict=True))
    return lambda rows: sum(weight * rows[:, carrier].prod(1) for carrier, weight in terms), truth


def synthetic(kind, rng, players=12):
    if kind == "voting":
        votes = rng.integers(1, 10, players)

        def game(rows):
            return rows @ votes > votes.sum() / 2

        return game, xl.estimate(game, players, "exact").values
    sizes = {
        "additive": [1] * 30,
        "pairs": [1, 2] * 15,
        "unanimity": [4],
        "mixed": [1, 2, 3, 4] * 5,
    }
    carriers = [rng.choice(players, size, replace=False) for size in sizes[kind]]
    return unanimities(players, carriers, 100 * rng.normal(size=len(carriers)))


@pytest.mark.parametrize("budget", [64, 128])
@pytest.mark.parametrize("kind", ["additive", "pairs", "unanimity", "voting", "mixed"])
def test_no_worse_than_kernel_on_synthetic_games(kind, budget):
    errors = {"auto": [], "kernel": []}
    for seed in range(4):
        game, truth = synthetic(kind, np.random.default_rng(seed))
        for method, found in errors.items():
            found.append(error(xl.estimate(game, 12, method, budget, seed), truth))
    assert np.mean(errors["auto"]) <= max(np.mean(errors["kernel"]), 0.02)


def test_beats_kernel_with_honest_errors_on_recorded_games():
    ours, theirs, covered = [], [], []
    for seed, file in enumerate(HELD_OUT):
        table = np.load(file)["values"]
        truth = exact(table)
        found = xl.estimate(from_table(table), len(truth), "auto", 64, seed)
        ours.append(error(found, truth))
        theirs.append(error(xl.estimate(from_table(table), len(truth), "kernel", 64, seed), truth))
        covered.extend(np.abs(found.values - truth) <= 2 * found.errors)
    assert np.mean(ours) < 0.6 * np.mean(theirs)
    assert np.mean(covered) > 0.85


def test_true_sizes_help_and_misleading_ones_still_beat_kernel():
    errors = {"none": [], "true": [], "misleading": [], "kernel": []}
    for seed, file in enumerate(RECORDED):
        table, areas = np.load(file)["values"], np.load(file)["areas"]
        truth = exact(table)
        for name, sizes in {"none": None, "true": areas, "misleading": 1 / areas}.items():
            found = xl.estimate(from_table(table), len(truth), "auto", 32, seed, sizes=sizes)
            errors[name].append(error(found, truth))
        found = xl.estimate(from_table(table), len(truth), "kernel", 32, seed)
        errors["kernel"].append(error(found, truth))
    means = {name: np.mean(values) for name, values in errors.items()}
    assert means["true"] < means["none"] < means["misleading"] < means["kernel"]


@pytest.mark.parametrize("sizes", [[1, 2], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(ValueError, match="sizes must be"):
        xl.estimate(saturating, 3, sizes=sizes)


def test_40_players_against_a_closed_form():
    carriers = [[0], [1, 2], [3, 4, 5], [6, 30, 39], [2, 7]]
    game, truth = unanimities(40, carriers, [1, 2, -3, 2, 1])
    assert error(xl.estimate(game, 40, "auto", 256), truth) < 0.1


@pytest.mark.parametrize("players", [16, 64, 256])
@pytest.mark.parametrize("power", [1, 3])
def test_a_symmetric_game_is_shared_evenly(players, power):
    found = xl.estimate(lambda rows: rows.mean(1) ** power, players)
    np.testing.assert_allclose(found.values, 1 / players, rtol=0.05)


def test_a_rare_term_beside_an_additive_game_leaves_errors():
    game, _ = unanimities(12, [*np.arange(12)[:, None], np.arange(8)], np.ones(13))
    assert all(xl.estimate(game, 12, budget=40, seed=seed).errors.all() for seed in range(3))


def test_noise_shows_as_noise_on_a_fine_grid():
    weights = np.zeros(192)
    weights[[40, 41, 56, 57]] = 2, 1, 1, 1
    for seed in (0, 1):
        found = xl.estimate(
            lambda rows: np.tanh(rows @ weights / 3 + rows.mean(1)), 192, budget=200, seed=seed
        )
        gaps = np.abs(found.values - np.median(found.values)) / found.errors
        assert (gaps[weights == 0] > 2).mean() < 0.1 and gaps[40] > 2


def test_is_exact_when_the_budget_allows():
    found = xl.estimate(saturating, 6, budget=64)
    assert found.method == "exact"
    assert not found.errors.any()


def test_stops_at_a_tolerance():
    found = xl.estimate(saturating, 12, budget=2000, tolerance=0.005)
    assert found.calls < 300
    assert np.abs(found.values - xl.estimate(saturating, 12, "exact").values).max() < 0.015


@pytest.mark.parametrize("first_method", ["auto", "kernel", "beta"])
def test_continues_without_repeating_a_call(first_method):
    asked = []

    def game(rows):
        asked.extend(map(bytes, rows))
        return saturating(rows)

    first = xl.estimate(game, 10, first_method, 32)
    second = xl.estimate(game, 10, "auto", 96, resume=first)
    assert len(asked) == len(set(asked)) == second.calls >= 96
    assert second.errors.mean() < first.errors.mean()


def test_the_likelihoods_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    rows, targets, point = (
        rng.integers(0, 2, (20, 5)) * 1.0,
        rng.normal(size=20),
        rng.normal(size=12),
    )
    numeric = approx_fprime(
        point, lambda at: Covariance(at).negative_log_likelihood(rows, targets)[0], 1e-7
    )
    np.testing.assert_allclose(
        Covariance(point).negative_log_likelihood(rows, targets)[1], numeric, atol=1e-4
    )


@pytest.mark.parametrize(
    ("players", "budget", "slack"), [(6, 64, 1e-9), (10, 128, 0.1), (18, 256, 0.2)]
)
def test_interactions_of_unanimity_games(players, budget, slack):
    game, _ = unanimities(players, [[0, 1], [2, 3, 4], [5]], [-1, 2, 1])
    truth = np.zeros((players, players))
    truth[0, 1] = -1
    truth[2, 3] = truth[2, 4] = truth[3, 4] = 2 / 2
    found = interactions(xl.estimate(game, players, budget=budget).samples())
    np.testing.assert_allclose(found, truth + truth.T, atol=slack)


@pytest.mark.parametrize("players", [6, 16])
def test_smallest_sets_of_a_weighted_game(players):
    weights = np.array([5, 4, 3] + [0.1] * (players - 3))

    def game(rows):
        return 1 / (1 + np.exp(8.5 - rows @ weights))

    samples = xl.estimate(game, players, budget=64).samples()
    keep = smallest_set(game, samples, hidden=False, above=True, threshold=0.5, budget=12)
    lose = smallest_set(game, samples, hidden=True, above=False, threshold=0.5, budget=12)
    assert keep.players == (0, 1)
    assert keep.outcome == pytest.approx(1 / (1 + np.exp(-0.5)))
    assert len(lose.players) == 1
    assert smallest_set(game, samples, hidden=True, above=True, threshold=2, budget=4) is None
