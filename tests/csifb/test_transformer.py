from dataclasses import asdict

import jax
import numpy as np
import pytest

from chanlab_commands.csi.csi_codec import main as csi_codec
from chanlab_commands.csi.train_baseline import main as train_baseline
from chanlab_common.errors import InputError
from chanlab_common.storage.model_files import write_model
from csifb.baselines.transformer import load_model, save_model, transformer_codec
from csifb.baselines.transformer_network import to_bits, to_levels
from csifb.baselines.transformer_options import TransformerTraining
from csifb.baselines.transformer_tokens import from_parts, from_tokens, to_parts, to_tokens
from csifb.baselines.transformer_training import PATIENCE, plateaus, reflected, train_transformer
from csifb.channels import Channels
from csifb.channels.grid import Grid, Panel
from csifb.precoding import precoders_of, sgcs

GRID = Grid(Panel(2, 2, 2), rx=2, subcarriers=3, subbands=3)
SMALL = {"width": 32, "blocks": 1, "batch_size": 32, "learning_rate": 0.005}


def waves(samples, seed):
    """Two plane waves a channel, each with its own angles, delay and polarisations."""
    random = np.random.default_rng(seed)
    column, row, delay = (
        np.exp(2j * np.pi * reach * random.random((samples, 2, 1)) * np.arange(size))
        for size, reach in ((2, 1), (2, 1), (3, 0.1))
    )
    gains = random.normal(size=(samples, 2, 2, 2, 2)) @ [1, 1j]
    response = np.einsum("nwxp,nwc,nwr,nwf->nxpcrf", gains, column, row, delay)
    return Channels(response.reshape(samples, 1, *GRID.shape).astype("complex64"), GRID)


@pytest.fixture(scope="module")
def trained():
    return train_transformer(TransformerTraining(steps=400, **SMALL), waves(2000, 0), waves(128, 1), (12, 41), 2)


def similarity(model, channels, bits, rank):
    codec = transformer_codec(model, GRID, bits, rank)
    reports = codec.encode(channels)
    assert reports.shape == (len(channels), 1, bits) and set(reports.ravel()) == {0, 1}
    return sgcs(precoders_of(channels, rank), codec.decode(reports)).mean(axis=(0, 1))


def test_one_model_serves_every_payload_and_survives_its_file(trained, tmp_path):
    save_model(tmp_path, trained[0])
    model, channels = load_model(tmp_path), waves(128, 2)
    assert model.ending == "reached its step limit"
    (short,), (first, second) = similarity(model, channels, 12, 1), similarity(model, channels, 81, 2)
    # A guess gets 1/8, and the beam's number without the polarisations under 1/2.
    assert 0.6 < short < first - 0.05 and second > 0.7


def test_a_report_ignores_scale_and_phases_and_decodes_to_orthonormal_layers(trained, random):
    codec, channels = transformer_codec(trained[0], GRID, 81, 2), waves(128, 2)
    precoders = precoders_of(channels, 2)
    turned = precoders.replace(values=1e6 * precoders.values * np.exp(7j * random.random((128, 1, 2, 1, 3), "f")))
    reports = codec.encode(channels)
    assert np.mean(codec.encode(turned) != reports) < 1e-3
    layers = codec.decode(reports).values
    assert np.abs(np.einsum("ntkpf,ntlpf->ntfkl", layers.conj(), layers) - np.eye(2)).max() < 1e-5


def test_other_grids_and_payloads_are_refused(trained):
    with pytest.raises(InputError, match="trained on a 2x2x2 panel in 3 subbands, not a 4x1x2"):
        transformer_codec(trained[0], Grid(Panel(4, 1, 2), 2, 3, 3), 20)
    with pytest.raises(InputError, match="`bits` from 24 to 82, not 83"):
        transformer_codec(trained[0], GRID, 83, 2)
    with pytest.raises(InputError, match="each layer from 7"):
        train_transformer(TransformerTraining(), waves(1, 0), waves(1, 0), 12, 2)


def test_a_file_that_claims_countless_blocks_is_refused_at_once(trained, tmp_path):
    write_model(tmp_path, "transformer", asdict(trained[0].design) | {"blocks": 10**9, "ending": ""}, {})
    with pytest.raises(InputError, match="from 1 to 64"):
        load_model(tmp_path)


def test_the_time_limit_counts_earlier_sittings(trained, tmp_path):
    def train():
        options = TransformerTraining(minutes=1e-6, **SMALL)
        return train_transformer(options, waves(100, 0), waves(128, 1), (12, 41), 2, tmp_path)

    (model, history), (_, resumed) = train(), train()
    assert model.ending == "reached its time limit" and len(history) == 1 and resumed == history


def test_plateaus_are_runs_without_a_new_best():
    scores = [3, *[4] * PATIENCE, 2, *[2] * (PATIENCE - 1), 1, *[5] * PATIENCE, *np.linspace(1, 0.999, PATIENCE)]
    assert plateaus([{"score": score} for score in scores]) == 3


def test_tokens_lose_nothing_and_a_plane_wave_becomes_one_beam():
    wave = np.kron([1, 1], np.kron(np.exp(2j * np.pi * 3 / 8 * np.arange(2)), np.exp(2j * np.pi / 8 * np.arange(2))))
    vectors = np.concatenate([np.tile(wave[:, None], (1, 1, 3)) / 8**0.5, precoders_of(waves(9, 0)).values[:, 0, 0]])

    @jax.jit
    def there_and_back(parts):
        tokens, beam = to_tokens(parts, GRID.panel)
        return tokens, beam, from_parts(from_tokens(tokens, beam, GRID.panel))

    tokens, beam, back = jax.device_get(there_and_back(to_parts(vectors)))
    assert beam[0] == 3 * 8 + 1 and np.abs(tokens[0] - np.eye(16)[0]).max() < 1e-5
    np.testing.assert_allclose(sgcs(vectors, back), 1, atol=1e-5)


def test_each_bit_halves_a_numbers_range():
    bits = jax.jit(to_bits)(np.array([[-0.9, -0.1, 0.4, 0.6]] * 2))
    assert to_levels(np.asarray(bits), np.array([8, 3])).tolist() == [[-0.75, -0.25, 0.25, 0.75], [-0.75, -0.5, 0, 0]]


def test_the_symmetries_keep_delays_and_elevations(random):
    column, row, delay = np.exp(1j * np.array([[0, 0.3], [0, 0.5], [0, 0.7]]))
    wave = np.einsum("p,c,r,f->pcrf", [1, 2], column, row, delay).reshape(1, 8, 2)
    parts = reflected(to_parts(np.repeat(wave, 100, axis=0)), GRID.panel, random.random((100, 3)) < 0.5)
    copies = np.asarray(from_parts(parts), complex).reshape(100, 2, 2, 2, 2)
    steps = [np.angle(copies.take(1, axis) / copies.take(0, axis)).round(5) for axis in (2, 3, 4)]
    assert [set(each.ravel()) for each in steps] == [{-0.3, 0.3}, {0.5}, {0.7}]


def test_the_commands_train_it_and_code_files_with_it(tmp_path, refused, capsys):
    data, run, stream, out = (str(tmp_path / name) for name in ("h.npz", "run", "a.csi", "v.npz"))
    np.savez(data, response=waves(1280, 0).values, panel=GRID.panel, subbands=3)
    arguments = ["--network", "transformer", "--data", data, "--out", run]
    assert "give --bits" in refused(train_baseline, *arguments)
    train_baseline([*arguments, "--bits", "30", "--steps", "40", "--batch-size", "32", "--no-pca"])
    assert "when it reached its step limit" in capsys.readouterr().out
    csi_codec(["encode", "--model", run, "--bits", "30", data, stream])
    csi_codec(["decode", "--model", run, stream, out])
    assert sgcs(precoders_of(waves(1280, 0)), np.load(out)["precoders"]).mean() > 0.5
