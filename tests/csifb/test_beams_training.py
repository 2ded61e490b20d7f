import json

import numpy as np
import pytest

import csifb
from chanlab_commands.csi import csi_codec, train_codec, train_prior
from csifb.beams import mix, training
from csifb.beams.calibration import calibrated, fixed_basis
from csifb.beams.codec import beams_codec
from csifb.beams.frame import frame_matrix
from csifb.beams.store import load_prior, prior_id
from csifb.channels import Channels, Grid, Panel
from csifb.precoding import precoders_of, sgcs


def miswired(channels, random):
    """The ports in an unknown order, each with an error of 1 dB and any phase."""
    ports = channels.grid.panel.ports
    errors = 10 ** (random.normal(size=(ports, 1)) / 20) * np.exp(2j * np.pi * random.random((ports, 1)))
    return channels.replace(values=(channels.values * errors)[..., random.permutation(ports), :].astype(np.complex64))


def quality(prior, channels):
    codec = beams_codec(prior, channels.grid, 64)
    return sgcs(precoders_of(channels), codec.decode(codec.encode(channels))).mean()


def test_calibration_finds_the_array(reference, random):
    ideal, shipped = csifb.read_channels(reference / "csi" / "reference_uma.npz"), load_prior()
    actual = miswired(ideal, random)
    site = calibrated(precoders_of(actual[64:, 0]).values, actual.grid.panel)
    found = shipped._replace(site=site, directions=np.ones_like(shipped.directions))
    assert quality(shipped, actual[:64]) + 0.2 < quality(shipped, ideal[:64]) - 0.02 < quality(found, actual[:64])


def test_a_fixed_basis_puts_the_strongest_direction_first(random):
    panel, direction = Panel(4, 2, 2), random.normal(size=(16, 2)) @ [1, 1j]
    vectors = (direction[:, None] + 0.01 * random.normal(size=(50, 1, 16, 3))).astype(np.complex64)
    beams = frame_matrix(np.zeros(3, int), panel) @ fixed_basis(vectors, panel).ports @ direction
    assert abs(beams[0]) == pytest.approx(np.linalg.norm(direction), rel=1e-3)


def test_only_part_of_a_large_set_is_read(panel_channels):
    values = np.broadcast_to(panel_channels.values[:1], (10**6, *panel_channels.shape[1:]))
    assert training.site_precoders(panel_channels.replace(values=values), 200).shape == (200, 1, 2, 16, 6)


def test_the_command_learns_a_miswired_site(panel_channels, random, tmp_path, monkeypatch, capsys, refused):
    monkeypatch.setattr(training, "BUDGETS", ((2, 48), (2, 64), (2, 64)))
    monkeypatch.setattr("chanlab_commands.csi.train_codec_run.ROWS", ((1, 1, 62),))
    data, folder, stream = tmp_path / "site.npz", tmp_path / "run", tmp_path / "reports.csi"
    csifb.write_channels(data, miswired(panel_channels, random))
    train_codec.main(["--data", str(data), "--out", str(folder), "--effort", "0.03"])
    assert "Shipped prior" in capsys.readouterr().out
    metrics = json.loads((folder / "metrics.json").read_text())
    (row,) = metrics["test"]
    assert row["site"] > max(row["shipped"], row["etype2"]) + 0.1
    assert metrics["model_id"] == prior_id(load_prior(folder)).hex()

    csi_codec.main(["encode", "--model", str(folder), "--bits", "64", str(data), str(stream)])
    assert "wrong model" in refused(csi_codec.main, "decode", "--model", "beams", stream, tmp_path / "out.npz")
    other = tmp_path / "other.npz"
    csifb.write_channels(other, Channels(panel_channels.values, Grid(Panel(8, 1, 2), 2, 24, 6)))
    assert "panel of 4x2x2" in refused(train_codec.main, "--data", other, "--from", folder, "--out", tmp_path / "next")


def test_the_commands_refuse_what_they_cannot_use(panel_channels, tmp_path, refused):
    csifb.write_channels(few := tmp_path / "few.npz", panel_channels[:5])
    assert "25 channels" in refused(train_codec.main, "--data", few)
    assert "model.npz" in refused(train_codec.main, "--data", few, "--from", tmp_path)
    assert "--without-scenario" in refused(train_prior.main, "--without-scenario", "moon")


def test_the_recipe_learns_from_scratch(panel_channels, monkeypatch):
    monkeypatch.setattr(mix, "COUNTS", (96,))
    monkeypatch.setattr(mix, "COEFFICIENTS", 6000)
    rounds = (mix.Round(3, 150, 4e-3),) * 2
    prior = mix.train_prior({mix.SOURCES[0]: panel_channels[64:]}, rounds=rounds)
    assert quality(prior, panel_channels[:64]) > quality(mix.untrained(), panel_channels[:64]) + 0.03
