import json

import jax
import numpy as np
import pytest

from chanlab_commands.csi.csi_codec import main as codec
from chanlab_commands.csi.train_baseline import main as train
from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.errors import InputError
from csifb.baselines import autoencoder
from csifb.baselines.networks import CRNet
from csifb.channel_files import read_channels
from csifb.evaluation import evaluate, score


@pytest.mark.parametrize(("size", "nmse_db"), [(128, -8.58), (64, -6.10), (32, -5.51)])
def test_the_published_csinet_weights(reference, size, nmse_db):
    model = autoencoder.import_keras_csinet(reference / f"csi/csinet_weights/model_CsiNet_indoor_dim{size}.h5")
    channels = read_channels(reference / "csi/reference_indoor.mat")
    (result,) = evaluate(autoencoder.autoencoder_codec(model), channels, jax.random.key(0))
    assert result.nmse_db == pytest.approx(nmse_db, abs=0.05)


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
    assert "send real numbers" in refused(codec, "encode", "--model", run, "--bits", 64, data, tmp_path / "a.csi")
