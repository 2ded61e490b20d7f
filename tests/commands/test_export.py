"""Exported programs, run as a user would run them, against the library's own codecs and forecasts."""

import jax
import numpy as np
import pytest

from chanlab_commands.csi.csi_codec import main
from chanlab_common.storage import export
from csifb.baselines import autoencoder, transformer
from csifb.baselines.networks import CRNet, CsiNet
from csifb.baselines.transformer_tokens import to_parts
from csifb.channels import Precoders
from csifb.channels.grid import Grid, Panel
from csifb.domains import to_planes
from csifb.prvnet import network as prvnet
from csifb.prvnet import store as prvnet_store
from tsforecast import streaming
from tsforecast.store import load_model

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("jax2onnx")


def drawn(random, initialise, design):
    shapes = jax.eval_shape(lambda: initialise(jax.random.key(0), design))
    return jax.tree.map(lambda leaf: random.normal(leaf.ndim == 1, 0.2, leaf.shape).astype("f"), shapes)


def check_halves(folder, whole, sent, rebuilt, *options):
    main(["export", "--model", str(folder), "--batch", "2", *options, str(folder / "out")])
    for half, given, expected in (("encoder", whole, sent), ("decoder", sent, rebuilt)):
        session = onnxruntime.InferenceSession(folder / f"out/{half}.onnx")
        stablehlo = jax.export.deserialize(bytearray((folder / f"out/{half}.jaxexport").read_bytes()))
        for (found,) in (session.run(None, {session.get_inputs()[0].name: given}), stablehlo.call(given)):
            np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
        assert "stablehlo.dot_general" in (folder / f"out/{half}.mlir").read_text()


@pytest.mark.parametrize(
    "design",
    [prvnet.Architecture(5, 3, 10, 4, 4, 4, 1, 1, True), CsiNet(5, 3, 6), CRNet(5, 3, 6)],
    ids=lambda d: type(d).__name__,
)
def test_a_network_of_matrices(tmp_path, random, design):
    if isinstance(design, prvnet.Architecture):
        model = prvnet.Model(drawn(random, prvnet.random_variables, design), design)
        save, codec = prvnet_store.save_model, prvnet_store.prvnet_codec(model)
    else:
        model = autoencoder.Model(drawn(random, autoencoder.random_variables, design), design)
        save, codec = autoencoder.save_model, autoencoder.autoencoder_codec(model)
    save(tmp_path, model)
    channels = (1e-9 * random.normal(size=(2, 5, 3, 2)) @ [1, 1j]).astype("complex64")
    codewords = codec.encode(channels)
    check_halves(tmp_path, np.asarray(to_planes(channels)), codewords, to_planes(codec.decode(codewords)))


def test_the_transformer(tmp_path, random, refused):
    grid = Grid(Panel(2, 2, 2), 2, 3, 3)
    design = transformer.Design(grid.panel, 3, 12, 41, 32, 1)
    model = transformer.Model(drawn(random, transformer.random_variables, design), design)
    transformer.save_model(tmp_path, model)
    assert "needs --bits" in refused(main, "export", "--model", tmp_path, tmp_path / "out")
    codec = transformer.transformer_codec(model, grid, 61, 2)
    vectors = (random.normal(size=(2, 2, 8, 3, 2)) @ [1, 1j]).astype("complex64")
    reports = codec.encode(Precoders(vectors, grid))
    rebuilt = to_parts(codec.decode(reports).values)
    check_halves(tmp_path, to_parts(vectors), reports, rebuilt, "--bits", "61", "--rank", "2")
    assert "--overwrite" in refused(main, "export", "--model", tmp_path, "--bits", 30, tmp_path / "out")


def test_the_forecaster_follows_a_log(tmp_path, random):
    main(["export", str(tmp_path), "--model", "pretrained", "--formats", "onnx"])
    session, inputs = onnxruntime.InferenceSession(tmp_path / "step.onnx"), np.load(tmp_path / "step.example.npz")
    state, names = streaming.init(load_model("pretrained")), [each.name for each in session.get_outputs()]
    memory = {name: np.zeros_like(inputs[name]) for name in inputs if name.startswith("memory_")}
    for number, cqi in enumerate(random.integers(5, 12, 80)):
        row = state.model.design.schema.rows(cqi=cqi, snr=2 * cqi, elapsed=1)
        found = dict(
            zip(names, session.run(None, {"row": row, "first": np.array(number == 0, "f"), **memory}), strict=True)
        )
        memory = {name: found[f"next_{name}"] for name in memory}
        state, expected = streaming.step(state, row)
        np.testing.assert_allclose([found[name] for name in expected._fields], expected, atol=0.01)
    assert np.isfinite(expected).all()


def test_without_the_converter_it_says_what_to_install(tmp_path, stored, refused, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    assert "chanlab[onnx]" in refused(main, "export", "--model", stored / "prvnet-1", tmp_path)
    assert not list(tmp_path.iterdir())
