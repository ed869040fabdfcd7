import itertools
import math

import numpy as np
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import xailab as xl
from xailab.shapley.estimation import METHODS


def tables(players):
    return arrays(float, 2**players, elements=st.floats(-10, 10))


any_table = st.integers(1, 6).flatmap(tables)


def from_table(table):
    return lambda rows: table[(rows @ 2 ** np.arange(rows.shape[1])).astype(int)]


def exact(table):
    return xl.estimate(from_table(table), len(table).bit_length() - 1, "exact").values


@given(st.integers(1, 5).flatmap(tables))
def test_exact_is_the_mean_gain_over_all_orders(table):
    n = len(table).bit_length() - 1
    gains = np.zeros(n)
    for order in itertools.permutations(range(n)):
        members = np.cumsum([0, *(2**player for player in order)])
        gains[list(order)] += np.diff(table[members])
    np.testing.assert_allclose(exact(table), gains / math.factorial(n), atol=1e-9)


@given(any_table)
def test_exact_is_efficient(table):
    assert exact(table).sum() == pytest.approx(table[-1] - table[0], abs=1e-9)


@given(st.integers(2, 6).flatmap(tables))
def test_exact_is_symmetric(table):
    table[1::4] = table[2::4]
    assert exact(table)[0] == pytest.approx(exact(table)[1], abs=1e-9)


@given(any_table)
def test_exact_gives_a_dummy_nothing(table):
    assert exact(np.tile(table, 2))[-1] == 0


@given(tables(4), tables(4))
def test_exact_is_additive(first, second):
    np.testing.assert_allclose(exact(first + second), exact(first) + exact(second), atol=1e-9)


@given(any_table)
def test_kernel_is_exact_at_a_full_budget(table):
    found = xl.estimate(from_table(table), len(table).bit_length() - 1, "kernel", len(table))
    np.testing.assert_allclose(found.values, exact(table), atol=1e-8)
    assert found.errors.max() < 1e-5


def test_kernel_equals_shap_on_the_same_draws():
    game = from_table(np.random.default_rng(0).random(2**10))
    np.random.seed(3)  # noqa: NPY002
    peer = shap.KernelExplainer(game, np.zeros((1, 10)))
    theirs = peer.shap_values(np.ones(10), nsamples=198, l1_reg=False, silent=True)
    np.testing.assert_allclose(xl.estimate(game, 10, "kernel", 200, 3).values, theirs, atol=1e-8)


@given(arrays(float, st.integers(1, 8), elements=st.floats(-5, 5)))
def test_beta_recovers_a_linear_game(slopes):
    found = xl.estimate(lambda rows: 2 + rows @ slopes, len(slopes), "beta", 64)
    np.testing.assert_allclose(found.values, slopes, atol=1e-6)


def test_beta_draws_from_the_papers_distribution():
    rows = xl.estimate(lambda rows: rows.sum(1), 12, "beta", 1000).coalitions
    assert rows.mean() == pytest.approx(2 / 3, abs=0.02)
    assert rows.var() == pytest.approx(0.02 / (0.09 * 1.3), abs=0.01)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"exact"}))
def test_24_relevant_players_all_get_their_value(method):
    slopes = np.linspace(1, 2, 24)
    found = xl.estimate(lambda rows: rows @ slopes, 24, method, 512)
    np.testing.assert_allclose(
        found.values, slopes, rtol={"lime": 0.05, "auto": 1e-3}.get(method, 1e-6)
    )


def saturating(rows):
    return 0.2 + 0.7 / (1 + np.exp(3 - rows @ np.linspace(0.1, 1.5, rows.shape[1])))


@pytest.mark.parametrize("method", METHODS)
def test_repeatable_within_budget_and_never_asks_twice(method):
    asked = []

    def game(rows):
        asked.extend(map(bytes, rows))
        return saturating(rows)

    before = np.random.get_state()  # noqa: NPY002
    found = xl.estimate(game, 8, method, 61, seed=5)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    assert len(asked) == len(set(asked)) == found.calls <= (256 if method == "exact" else 61)
    np.testing.assert_array_equal(xl.estimate(saturating, 8, method, 61, 5).values, found.values)


@pytest.mark.parametrize("method", ["auto", "exact", "kernel", "kernel-with-replacement"])
def test_values_sum_to_full_minus_empty(method):
    found = xl.estimate(saturating, 9, method, 40)
    assert (found.empty, found.full) == pytest.approx(saturating(np.outer([0, 1], np.ones(9))))
    assert found.values.sum() == pytest.approx(found.full - found.empty)


@pytest.mark.parametrize("budget", [2, 3, 8, 16, 20, 24])
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"exact"}))
def test_few_samples_give_bounded_values_with_wide_errors(method, budget):
    found = xl.estimate(saturating, 14, method, budget)
    assert np.abs(found.values).max() < 2
    if budget <= 8:
        assert found.errors.min() > 0.01


@pytest.mark.parametrize("method", ["kernel", "kernel-with-replacement", "lime", "beta"])
def test_errors_match_the_scatter_between_seeds(method):
    runs = [xl.estimate(saturating, 10, method, 200, seed) for seed in range(20)]
    scatter = np.std([run.values for run in runs], axis=0).mean()
    assert 0.7 < np.mean([run.errors for run in runs]) / scatter < 1.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("players", [1, 2, 3, 7])
def test_a_constant_game_gives_zeros(method, players):
    found = xl.estimate(lambda rows: np.full(len(rows), 0.3), players, method, 30)
    np.testing.assert_allclose(found.values, 0, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_an_unfinished_estimation_has_a_result(method):
    steps = xl.Estimation(9, method, 200)
    for _ in range(4):
        batch = steps.propose()
        steps.record(batch, saturating(batch))
    assert steps.result().calls < 30
    assert (steps.result().errors > 0).all()
    assert steps.result().method != "exact"


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"exact"}))
def test_a_smaller_budget_or_an_early_stop_uses_every_earlier_call(method):
    first = xl.estimate(saturating, 10, method, 200)
    steps = xl.Estimation(10, method, 1024, resume=first)
    steps.record(batch := steps.propose(), saturating(batch))
    for later in (xl.estimate(saturating, 10, method, 20, resume=first), steps.result()):
        assert later.method == method
        assert later.errors.mean() < 1.3 * first.errors.mean()
        assert np.abs(later.values - first.values).max() < 4 * first.errors.max()


@pytest.mark.parametrize(
    ("game", "arguments", "cause"),
    [
        (lambda rows: np.full(len(rows), np.nan), (3,), "NaN"),
        (lambda rows: rows, (3,), "one number for each"),
        (saturating, (0,), "number of players"),
        (saturating, (300,), "limit of 256"),
        (saturating, (24, "exact"), "limit of 20"),
        (saturating, (24, "auto", 10**5), "limit of 8,192"),
        (saturating, (4, "auto", 1), "budget"),
        (saturating, (4, "shap"), "method must be one of"),
    ],
)
def test_bad_games_and_arguments_are_refused(game, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        xl.estimate(game, *arguments)
