import shutil
import zipfile
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from chanlab_common.training import Diverged
from csifb.datasets import simulate
from csifb.evaluation import evaluate
from csifb.link import awgn, from_pointer
from csifb.metrics import nmse_db
from csifb.prvnet import alignment
from csifb.prvnet.network import Posterior, decode, encode
from csifb.prvnet.objective import annealed_beta, kl_divergence, objective, sample
from csifb.prvnet.options import Training
from csifb.prvnet.start import init_model
from csifb.prvnet.store import load_model, prvnet_codec
from csifb.prvnet.training import train_prvnet, validation_figures

KEY = jax.random.key(0)
SHORT = Training(ratio="1/16", steps=300, batch_size=16, blocks=(1, 1), learning_rate=1e-2)


@pytest.fixture(scope="module")
def trained(indoor):
    return train_prvnet(SHORT, indoor[:3000], indoor[3000:3128])


def test_kl_matches_its_integral():
    posterior, prior = scipy.stats.norm(0.7, 0.3), scipy.stats.norm()
    expected = posterior.expect(lambda z: posterior.logpdf(z) - prior.logpdf(z))
    assert kl_divergence(Posterior(jnp.full(3, 0.7), jnp.full(3, np.log(0.09)))) == pytest.approx(3 * expected)


def test_samples_have_the_posteriors_moments():
    draws = sample(KEY, Posterior(jnp.full(50_000, 2.0), jnp.full(50_000, np.log(0.25))))
    assert (draws.mean(), draws.std()) == pytest.approx((2, 0.5), abs=0.01)


def test_beta_rises_linearly_then_holds():
    np.testing.assert_allclose(annealed_beta(np.array([0, 50, 100, 999]), 0.3, 100), [0, 0.15, 0.3, 0.3], 1e-6)
    assert annealed_beta(0, 0.3, 0) == pytest.approx(0.3)
    assert [jax.jit(annealed_beta)(50, 0.3, steps) for steps in (0, 100)] == pytest.approx([0.3, 0.15])


def test_the_untrained_model_is_the_pca_of_the_delay_axis(indoor):
    model, rows = init_model(KEY, indoor, 512), indoor.reshape(-1, 32)
    axes = np.linalg.svd(rows, full_matrices=False)[2][:8]
    assert nmse_db(indoor[:128] @ axes.conj().T @ axes, decode(model, encode(model, indoor[:128]).mean)) < -60


def test_training_beats_its_start(trained, indoor):
    test = indoor[3200:3456]
    before = validation_figures(init_model(KEY, indoor, 128, blocks=(1, 1)), test)["score"]
    assert evaluate(prvnet_codec(trained.model), test, KEY)[0].nmse_db < before - 1.5


def test_beta_changes_the_kl(trained, indoor):
    unregularised = train_prvnet(replace(SHORT, beta_max=0), indoor[:3000], indoor[3000:3128])
    assert trained.histories["training"][-1]["kl"] < 0.8 * unregularised.histories["training"][-1]["kl"]


def test_the_objective_is_equation_10_and_works_under_transforms(trained, indoor):
    model, channels = trained.model, indoor[:4]
    (value, parts), gradient = jax.jit(jax.value_and_grad(objective, has_aux=True))(model, KEY, channels, 0.3, 30)
    assert value == pytest.approx(float(1024 * np.log(10) * parts["nmse_db"] / 10 + 0.3 * parts["kl"]), rel=1e-4)
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(gradient.variables["params"]))
    chex.assert_trees_all_close(jax.vmap(encode, (None, 0))(model, channels), encode(model, channels), atol=1e-3)


def test_scale_and_global_phase_pass_through(trained, indoor):
    model, turn = trained.model, np.exp(0.7j)
    plain, turned = (decode(model, encode(model, channels).mean) for channels in (indoor[:4], 50 * turn * indoor[:4]))
    np.testing.assert_allclose(turned, turn * plain, atol=1e-4)


def test_outdoor_channels_are_aligned_and_the_shift_crosses_the_link():
    channels = simulate("outdoor", 1000, stream="tests")
    aligned, plain = init_model(KEY, channels, 512), init_model(KEY, channels, 512, aligned=False)
    assert aligned.architecture.aligned
    assert validation_figures(aligned, channels)["score"] < validation_figures(plain, channels)["score"] - 1
    received = awgn(KEY, encode(aligned, channels[:128]).mean, 23)
    assert received.shape == (128, 512)
    np.testing.assert_array_equal(from_pointer(received[:, -2:], 32), alignment.first_arrival(channels[:128]) % 32)


@pytest.mark.parametrize(("antennas", "taps", "ratio"), [(48, 32, "1/64"), (64, 16, "1/4")])
def test_other_arrays_train(antennas, taps, ratio):
    channels = simulate("indoor", 600, antennas=antennas, taps=taps)
    result = train_prvnet(replace(SHORT, ratio=ratio, steps=100, learning_rate=3e-3), channels[:472], channels[472:])
    history = result.histories["training"]
    assert history[-1]["score"] < min(history[0]["score"] - 0.5, -2)


def test_the_search_keeps_the_best_beta_and_can_stop_early(indoor):
    result = train_prvnet(
        replace(SHORT, beta_max="auto", search_patience=1, learning_rate=3e-2),
        indoor[:3000],
        indoor[3000:3128],
    )
    search = result.histories["search"]
    assert len(search) < 20 and search[-1]["score"] > search[-2]["score"]
    assert result.beta == search[-2]["beta"] == pytest.approx(search[-2]["step"] / 300)
    assert result.histories["training"][-1]["beta"] == pytest.approx(result.beta)


def test_the_fast_recipe_is_the_benchmarks_default_and_outruns_adam(indoor):
    assert Training().filled("indoor", benchmark=True).recipe == "fast"
    others = Training().filled(), Training(steps=9).filled("indoor", True), Training(ratio="1/8").filled("indoor", True)
    assert {settings.recipe for settings in others} == {"quick"}
    fast, quick = (
        train_prvnet(Training(recipe=name, steps=200, batch_size=32, blocks=(0, 1)), indoor[:3000], indoor[3000:3128])
        for name in ("fast", "quick")
    )
    assert fast.histories["training"][-1]["score"] < quick.histories["training"][-1]["score"] - 0.1


def test_the_papers_settings_can_be_overridden_and_diverge(indoor):
    paper = Training(recipe="paper").filled()
    assert (paper.batch_size, paper.learning_rate, paper.epochs, paper.weight_decay) == (128, 0.1, 1000, 1e-4)
    with pytest.raises(Diverged, match="`learning_rate`"):
        train_prvnet(Training(recipe="paper", steps=100, batch_size=16), indoor[:3000], indoor[3000:3128])


def test_a_model_that_was_saved_under_an_old_numpy_opens(stored, tmp_path):
    shutil.copy(stored / "prvnet-1/model.npz", tmp_path)
    with zipfile.ZipFile(tmp_path / "model.npz", "a") as archive, archive.open("allow_pickle.npy", "w") as member:
        np.save(member, False)
    chex.assert_trees_all_equal(load_model(tmp_path), load_model(stored / "prvnet-1"))


def test_a_version_1_model_gives_its_stored_results(stored):
    model, expected = load_model(stored / "prvnet-1"), np.load(stored / "expected-1.npz")
    np.testing.assert_allclose(encode(model, expected["channels"]).mean, expected["prvnet_codewords"], atol=1e-3)
    np.testing.assert_allclose(decode(model, expected["prvnet_codewords"]), expected["prvnet_estimates"], atol=1e-4)
