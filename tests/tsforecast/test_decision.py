import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from chanlab_commands.forecast.forecast_cqi import main
from chanlab_common.errors import InputError
from tsforecast import decision, decision_replay
from tsforecast.decision import EFFICIENCIES, EFFICIENCY, Trials
from tsforecast.distribution import Distribution

POINTS = 3000


def at_least_of(probabilities):
    return np.cumsum(probabilities[..., ::-1], axis=-1)[..., ::-1].astype(np.float32)


@pytest.fixture(scope="module")
def trials():
    """Two logs whose CQI is drawn from the very distributions that are given as forecasts."""
    random = np.random.default_rng(0)
    last, width = random.integers(4, 14, (POINTS, 1)), random.choice([0.3, 1, 3], (POINTS, 1))
    probabilities = np.exp(-np.abs(np.arange(16) - last) / width)
    at_least = at_least_of(probabilities / probabilities.sum(axis=1, keepdims=True))
    actual = np.sum(random.uniform(size=(POINTS, 1)) < at_least[:, 1:], axis=1)
    return Trials(at_least, last[:, 0].astype(np.float32), actual.astype(np.float32), np.arange(POINTS) % 1500 == 0)


def test_the_efficiencies_are_those_of_the_specification():
    np.testing.assert_allclose(EFFICIENCY[[0, 1, 6, 7, 10, 15]], [0, 0.1523, 1.1758, 1.4766, 2.7305, 5.5547], atol=1e-4)
    np.testing.assert_allclose(EFFICIENCIES["256qam"][[3, 4, 12, 15]], [0.8770, 1.4766, 5.5547, 7.4063], atol=1e-4)
    assert all((np.diff(table) > 0).all() for table in EFFICIENCIES.values())


def test_the_choices_by_hand():
    at_least = at_least_of(np.bincount([5] * 1 + [9] * 3 + [12] * 16, minlength=16) / 20)
    assert jax.jit(decision.safe_index)(at_least, np.array([0.01, 0.06, 0.25])).tolist() == [5, 9, 12]
    # 12 earns 3.12 - 0.2 price, 9 earns 2.29 - 0.05 price, and 5 earns 0.88.
    assert jax.jit(decision.best_index)(at_least, np.array([0, 5, 6, 27, 29])).tolist() == [12, 12, 9, 9, 5]
    assert decision.safe_index(at_least * np.nan, 0.05) == decision.best_index(at_least * np.nan) == 0


def test_chances_of_a_distribution():
    one = np.ones((2, 1), np.float32)
    stays = Distribution(np.array([7.0, 15.0]), 0.9, 0.1 * one, -3 * one, 0.01 * one, True, 0, 15)
    expected = [[1] * 5 + [0.9] * 3 + [0] * 8, [1] * 13 + [0.9] * 3]
    np.testing.assert_allclose(jax.jit(decision.chances)(stays), expected, atol=1e-6)


@pytest.mark.parametrize("rate", [0.02, 0.05])
def test_steering_meets_the_failure_rate_on_a_log_that_the_forecast_flatters(trials, rate):
    worse = trials._replace(actual=np.maximum(trials.actual - (np.arange(POINTS) % 3 == 0), 0))
    for given in (trials, worse):
        failed = given.actual < np.asarray(decision.steered_indices(given, rate, 3))
        assert failed.mean() == pytest.approx(rate, abs=0.005)


def test_no_choice_sees_an_outcome_before_it_is_known_or_from_another_log(trials):
    changed = trials._replace(actual=np.where((np.arange(POINTS) // 100) == 7, 0, trials.actual))
    differs = np.flatnonzero(decision.steered_indices(trials, 0.05, 3) != decision.steered_indices(changed, 0.05, 3))
    assert differs.min() >= 703 and differs.max() < 1500


def test_the_outer_loop_against_a_plain_loop(trials):
    expected, back_off = [], 2.0
    for last, actual, first in zip(trials.last, trials.actual, trials.first, strict=True):
        back_off = 2.0 if first else back_off
        expected.append(max(int(np.floor(last - back_off + 0.5)), 0))
        back_off = max(back_off + 0.5 * ((actual < expected[-1]) - 0.0625), 0)
    assert decision.outer_loop_indices(trials, 0.0625, 2.0, 0.5, 0.0).tolist() == expected


def test_the_front_shares_time_between_rules():
    points = np.array([[0.1, 3], [0.02, 2], [0.06, 2.2], [0.2, 2.9], [0.02, 1], [0, 0.5]])
    assert decision_replay.best_front(points).tolist() == [[0, 0.5], [0.02, 2], [0.1, 3]]


@pytest.mark.parametrize(("horizon", "actual", "cause"), [("2s", 7, "in rows"), (1, -90, "of CQI")])
def test_what_cannot_be_replayed_is_refused(horizon, actual, cause):
    with pytest.raises(InputError, match=cause):
        decision_replay.replay(pd.DataFrame({"horizon": [horizon], "actual": [actual]}), None)


def test_the_command_scores_its_own_choices(tmp_path):
    data = Path(__file__).parent / "forms/three_ues_interleaved.csv"
    main(["--data", str(data), "--model", "pretrained", "--replay", "--out", str(tmp_path)])
    scores = json.loads((tmp_path / "metrics.json").read_text())["replay"]
    choices, forecasts = (pd.read_csv(tmp_path / name) for name in ("decisions.csv", "forecasts.csv"))
    failed = choices["actual"] < choices["index"]
    earned = np.mean(EFFICIENCY[choices["index"]] * ~failed)
    assert scores["steered"] == pytest.approx({"failures": failed.mean(), "efficiency": earned})
    assert scores["last_cqi"]["failures"] == pytest.approx(np.mean(forecasts["actual"] < forecasts["persistence"]))
    assert (tmp_path / "replay.png").stat().st_size > 10_000
