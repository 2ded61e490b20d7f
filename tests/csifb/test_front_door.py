"""What a user composes in a notebook."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import csifb
from chanlab_common.batches import shuffled_batches
from chanlab_common.errors import InputError
from chanlab_common.optimizers import adam
from chanlab_common.training import fit
from csifb.baselines import pca
from csifb.bits.codewords import quantised, relaxed
from csifb.bits.entropy_fit import fit_entropy_model
from csifb.domains import from_planes, mirror, to_planes, to_spatial_frequency
from csifb.methods import Fitted, Job

KEY = jax.random.key(0)
WHOLE = csifb.Method(
    "whole",
    "every number of the matrix",
    lambda job: Fitted(
        csifb.Codec(
            lambda h: to_planes(h).reshape(len(h), -1), lambda z: from_planes(z.reshape(-1, 2, *job.view.shape))
        ),
        "none",
    ),
)


@pytest.fixture(scope="module")
def small(stored):
    return csifb.read_channels(stored / "csi-0.2/channels.npy", tones=64)


@pytest.mark.parametrize("name", ["prvnet", "csinet", "crnet", "pca", "paths"])
def test_jit_vmap_and_grad_pass_through_a_codec(stored, small, name):
    if name == "pca":
        codec = csifb.train("pca", small, small, ratio="1/32")
    else:
        codec = csifb.load_codec(
            name if name == "paths" else stored / "csi-0.2" / name,
            small.grid,
            **{"ratio": "1/32"} if name == "paths" else {},
        )

    def round_trip(codec, channels):
        return codec.decode(codec.encode(channels))

    @jax.jit
    def transformed(codec, channels):
        gradient = jax.grad(
            lambda given: (
                csifb.nmse_db(channels, round_trip(codec, given))
                if name != "pca"
                else abs(round_trip(codec, given).values).sum()
            )
        )(channels)
        return jax.vmap(round_trip, (None, 0))(codec, channels), gradient

    plain, (mapped, gradient) = round_trip(codec, small), transformed(codec, small)
    assert isinstance(mapped, csifb.Channels) and mapped.grid == plain.grid == small.grid
    np.testing.assert_allclose(mapped, plain, atol=2e-3)
    assert np.isfinite(gradient.values).all() and gradient.values.any()


def test_a_codecs_weights_have_a_gradient(stored, small):
    codec = csifb.load_codec(stored / "csi-0.2/prvnet")
    channels = small.replace(grid=csifb.Grid.angle_delay(8, 16))
    gradient = jax.jit(jax.grad(lambda codec: csifb.nmse_db(channels, codec.decode(codec.encode(channels)))))(codec)
    assert sum(leaf.size for leaf in jax.tree.leaves(gradient) if leaf.any()) > 1000


def test_a_users_own_networks_train_with_the_kl_term_and_the_link(indoor):
    class Mine(nn.Module):
        def setup(self):
            self.encoder, self.decoder = nn.Dense(2 * 32), nn.Dense(2 * 8 * 4)

        def encode(self, channels):
            return jnp.split(self.encoder(20 * to_planes(channels).reshape(len(channels), -1)), 2, axis=1)

        def decode(self, codewords):
            return from_planes(self.decoder(codewords).reshape(-1, 2, 8, 4)) / 20

    net, channels = Mine(), csifb.domains.normalise(indoor[:, 8:16, :4])
    variables = net.init(KEY, channels[:1], method=lambda net, h: net.decode(net.encode(h)[0]))
    loss = csifb.variational_loss(
        lambda variables, h: net.apply(variables, h, method="encode"),
        lambda variables, z: net.apply(variables, z, method="decode"),
        beta_max=0.3,
        anneal_steps=200,
        snr_db=23,
    )
    first, *_, last = fit(loss, adam(3e-3), variables, shuffled_batches(channels, 64), KEY, 600, every=50).history
    assert last["nmse_db"] < min(first["nmse_db"] - 3, -5) and last["beta"] == pytest.approx(0.3) and last["kl"] > 0


@pytest.mark.parametrize("shift", [-3, 0, 40])
def test_a_window_is_found_for_each_sample_and_paid_for(indoor, shift):
    taps = np.roll(indoor[:50] * (np.arange(32) < 12), 4, axis=-1)
    turn = np.exp(-2j * np.pi * (shift + np.arange(50) % 3)[:, None, None] * np.arange(256) / 256)
    channels = csifb.as_channels(to_spatial_frequency(taps, 256) * turn, spatial_frequency=True)
    codec = WHOLE(Job(channels, channels)).codec
    codewords = codec.encode(channels)
    assert codewords.shape == (50, 1, 2048 + 4)
    assert csifb.nmse_db(channels, codec.decode(codewords)) < -30
    assert csifb.nmse_db(channels, codec.decode(csifb.awgn(KEY, codewords, 23))) == pytest.approx(-23, abs=1)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_view_of_a_panel_loses_nothing_and_can_be_traced(panel_channels, rank):
    channels = panel_channels[:4]
    codec = WHOLE(Job(channels, channels, rank=rank)).codec
    traced = jax.jit(lambda codec, channels: codec.decode(codec.encode(channels)))(codec, channels)
    for estimates in (codec.decode(codec.encode(channels)), jax.device_get(traced)):
        found = csifb.score(channels, estimates, rank=2)
        assert found.sgcs > 0.9999 and (rank or found.nmse_db < -100)


def test_a_benchmark_model_finds_its_window_on_a_response(stored, indoor):
    response = to_spatial_frequency(indoor[:32], 256) * np.exp(2j * np.pi * 3 * np.arange(256) / 256)
    plain, early = csifb.as_channels(indoor[:32]), csifb.as_channels(response, spatial_frequency=True)
    scores = [csifb.evaluate(csifb.load_codec(stored / "prvnet-1", each.grid), each) for each in (plain, early)]
    assert scores[1]["nmse_db"][0] < scores[0]["nmse_db"][0] + 0.3


def test_either_sign_of_the_antenna_dft_scores_the_same(indoor):
    plain, forward = (csifb.as_channels(each) for each in (indoor[:32], mirror(indoor[:32])))
    scores = [csifb.evaluate(csifb.load_codec("paths", each.grid, bits=251), each) for each in (plain, forward)]
    assert scores[0]["nmse_db"][0] < -22
    np.testing.assert_allclose(scores[1].astype(float), scores[0].astype(float), atol=1e-3)


def test_the_shared_quantiser_nears_the_rate_distortion_bound(random):
    deviations = np.geomspace(1, 0.05, 32)
    train, test = (3 + deviations * random.normal(size=(count, 32)).astype("f") for count in (4000, 500))
    codec = quantised(csifb.Codec(lambda z: z, lambda z: z), fit_entropy_model(train, 100), 100, axes=1)
    reports = codec.encode(test)
    assert reports.shape == (500, 100) and set(np.unique(reports)) == {0, 1}
    # A Gaussian needs 6.02 dB a bit. Rounding loses 1.53 dB, the dead zone 0.5, and the step and spare bits 1.6.
    bound_db = 20 * np.log10(deviations).mean() - 6.02 * 100 / 32
    assert 1.5 < 10 * np.log10(np.mean((codec.decode(reports) - test) ** 2)) - bound_db < 3.7
    np.testing.assert_array_equal(codec.decode(reports), codec.quantiser.decode(codec.quantiser.encode(test)))


def test_the_relaxed_quantiser_spends_its_bits_and_ignores_scale(random):
    codewords = random.normal(size=(64, 32)).astype("f")

    @jax.jit
    def error(codewords, bits):
        return jnp.log(jnp.mean((relaxed(codewords, bits) - codewords) ** 2) / jnp.mean(codewords**2))

    assert 10 / np.log(10) * (error(codewords, 128.0) - error(codewords, 160.0)) == pytest.approx(6.02, abs=0.8)
    assert error(1000 * codewords, 128.0) == pytest.approx(float(error(codewords, 128.0)), abs=0.05)


def test_a_large_pca_is_bounded_and_near_the_exact_one(indoor, monkeypatch):
    def nmse_db(size):
        codec = pca.pca_codec(indoor[:3000, :, :8], size)
        return csifb.nmse_db(indoor[3000:, :, :8], codec.decode(codec.encode(indoor[3000:, :, :8])))

    exact = [nmse_db(size) for size in (64, 256)]
    monkeypatch.setattr(pca, "MAX_DENSE", 100)
    assert [nmse_db(size) for size in (64, 256)] == pytest.approx(exact, abs=0.6)
    cut = pca.fit_pca(indoor[:300, :, :8], 20)
    codewords = pca.linear_codec(cut).encode(indoor[:2, :, :8])
    np.testing.assert_allclose(codewords.view(np.complex64), indoor[:2, :, :8].reshape(2, -1) @ cut.dense(), atol=1e-5)


def test_prvnet_is_never_behind_pca_where_the_angles_are_fixed(random):
    shapes = random.normal(size=(12, 8, 6, 2)) @ [1, 1j] * np.geomspace(1, 0.01, 12)[:, None, None]
    channels = np.einsum("nk,kad->nad", random.normal(size=(600, 12, 2)) @ [1, 1j], shapes)
    options = {"prvnet": {"steps": 10, "batch_size": 8, "blocks": (0, 0)}, "pca": {}}
    codecs = [csifb.train(name, channels[:500], ratio="1/6", **each) for name, each in options.items()]
    prvnet, linear = (csifb.evaluate(codec, channels[500:])["nmse_db"][0] for codec in codecs)
    assert prvnet < linear + 0.05 < -20


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("prvnet", {"ratio": "1/4"}, "must be trained"),
        ("magic", {}, "nor one of paths"),
        ("paths", {"bits": 99, "beta_max": 1}, "`beta_max` does not apply"),
        ("paths", {"bits": 99, "taps": 8}, "`taps` does not apply"),
        ("etype2", {"bits": 5}, "the standard gives"),
        ("etype2", {"ratio": "1/4"}, "`ratio` does not apply"),
    ],
)
def test_an_option_is_never_ignored(panel_channels, name, options, cause):
    with pytest.raises(InputError, match=cause):
        csifb.load_codec(name, panel_channels.grid, **options)
