import json

import flax.linen as nn
import h5py
import jax
import numpy as np
import pytest

from chanlab_commands.csi.csi_codec import main as codec
from chanlab_commands.csi.train_baseline import main as train
from chanlab_common.compilation import quick_jit
from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.errors import InputError
from csifb.baselines import autoencoder
from csifb.baselines.networks import CRNet, CsiNet
from csifb.channel_files import read_channels
from csifb.evaluation import evaluate, score


@pytest.mark.parametrize(("size", "nmse_db"), [(128, -8.58), (64, -6.10), (32, -5.51)])
def test_the_published_csinet_weights(reference, size, nmse_db):
    model = autoencoder.import_keras_csinet(reference / f"csi/csinet_weights/model_CsiNet_indoor_dim{size}.h5")
    channels = read_channels(reference / "csi/reference_indoor.mat")
    (result,) = evaluate(autoencoder.autoencoder_codec(model), channels, jax.random.key(0))
    assert result.nmse_db == pytest.approx(nmse_db, abs=0.05)


class KerasChannelsLast(nn.Module):
    """CsiNet as Keras runs it on (sample, angle, delay, real/imaginary) values."""

    @nn.compact
    def __call__(self, x):
        def layer(x, features):
            return nn.BatchNorm(True, epsilon=1e-3)(nn.Conv(features, (3, 3))(x))

        x = nn.leaky_relu(layer(x, 2), 0.3)
        x = nn.Sequential([nn.Dense(4), nn.Dense(2048)])(x.reshape(len(x), -1)).reshape(x.shape)
        for _ in range(2):
            x = nn.leaky_relu(x + layer(nn.leaky_relu(layer(nn.leaky_relu(layer(x, 8), 0.3), 16), 0.3), 2), 0.3)
        return nn.sigmoid(nn.Conv(2, (3, 3))(x))


def test_keras_weights_saved_channels_last(tmp_path, indoor, random):
    values = np.stack([indoor[:2].real, indoor[:2].imag], axis=-1) + 0.5
    shapes = jax.eval_shape(KerasChannelsLast().init, jax.random.key(0), values)
    variables = jax.tree.map(lambda leaf: random.normal(leaf.ndim == 1, 0.1, leaf.shape).astype("f"), shapes)
    kinds = {"Conv": "conv2d", "BatchNorm": "batch_normalization", "Dense": "dense"}
    norm = {"scale": "gamma", "bias": "beta", "mean": "moving_mean", "var": "moving_variance"}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for (_, layer, name), array in jax.tree.leaves_with_path(variables):
            kind, number = layer.key.split("_")
            group = f"{kinds[kind]}_{number}".removesuffix("_0")
            file[f"{group}/{group}/{norm[name.key] if kind == 'BatchNorm' else name.key}:0"] = array
    autoencoder.save_model(tmp_path, autoencoder.import_keras_csinet(tmp_path / "a.h5"))
    codec = autoencoder.autoencoder_codec(autoencoder.load_model(tmp_path))
    expected = (jax.jit(KerasChannelsLast().apply)(variables, values) - 0.5) @ np.array([1, 1j])
    np.testing.assert_allclose(codec.decode(codec.encode(indoor[:2])), expected, atol=1e-4)


@pytest.mark.parametrize("network", [CsiNet(5, 3, 6), CRNet(5, 3, 6)], ids=["csinet", "crnet"])
def test_jit_vmap_and_both_derivatives_pass_through_the_codec(random, network):
    shapes = jax.eval_shape(lambda: autoencoder.random_variables(jax.random.key(0), network))
    variables = jax.tree.map(lambda leaf: random.normal(leaf.ndim == 1, 0.2, leaf.shape).astype("f"), shapes)
    codec = autoencoder.autoencoder_codec(autoencoder.Model(variables, network))
    channels, direction = (random.normal(size=(2, 2, 5, 3, 2)) @ [1, 1j]).astype("complex64")

    @quick_jit
    def transformed(codec):
        def along(distance):
            return jax.vmap(lambda channel: codec.decode(codec.encode(channel)))(channels + distance * direction).real

        estimates, tangents = jax.jvp(along, (0.0,), (1.0,))
        return estimates, tangents.sum(), jax.grad(lambda distance: along(distance).sum())(0.0)

    estimates, forward, reverse = jax.device_get(transformed(codec))
    below, at, above = (codec.decode(codec.encode(channels + step * direction)).real for step in (-0.003, 0, 0.003))
    np.testing.assert_allclose(estimates, at, atol=1e-5)
    assert forward == pytest.approx(reverse, rel=1e-3)
    assert forward == pytest.approx((above - below).sum() / 0.006, rel=0.05)


def test_other_files_are_no_keras_weights(tmp_path):
    (tmp_path / "a.h5").write_text("<html>")
    with pytest.raises(InputError, match="not a readable file of Keras"):
        autoencoder.import_keras_csinet(tmp_path / "a.h5")


def test_crnets_size_follows_from_its_layers():
    network = CRNet(32, 32, 512)
    variables = jax.eval_shape(lambda: autoencoder.random_variables(jax.random.key(0), network))
    kernels = (4 * 4 * 9 + 8) + 4 * 25 + 2 * (14 * 9 + 2 * 49 * 9 + 14 * 5 + 49 * 5 + 28)
    norms = 2 * (5 * 2 + 2 + 2 * (5 * 7 + 2))
    assert count_parameters(variables) == kernels + norms + 2 * 2048 * 512 + 2048 + 512
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), variables)
    macs = count_macs(lambda batch: network.apply(zeros, autoencoder.to_maps(batch)), (32, 32), "complex64")
    assert macs == 1024 * kernels + 2 * 2048 * 512


@pytest.mark.parametrize("network", ["csinet", "crnet"])
def test_the_command_trains_a_model_that_the_codec_uses(tmp_path, indoor, refused, network):
    data, run, codewords, estimates = (str(tmp_path / name) for name in ("h.npy", "run", "z.npy", "g.npy"))
    np.save(data, indoor[:1000, 12:20, :4])
    train(
        [
            *f"--network {network} --steps 300 --learning-rate 0.005 --data {data} --test-data {data}".split(),
            "--out",
            run,
        ]
    )
    reported = json.loads((tmp_path / "run/metrics.json").read_text())["test"][0][f"{network}_nmse_db"]
    codec(["encode", "--model", run, data, codewords])
    codec(["decode", "--model", run, codewords, estimates])
    assert score(np.load(data), np.load(estimates)).nmse_db == pytest.approx(reported, abs=0.01) and reported < -1.5
    assert "too few" in refused(codec, "encode", "--model", run, "--bits", 8, data, tmp_path / "a.csi")
