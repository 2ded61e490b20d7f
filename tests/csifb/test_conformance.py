"""The published vectors: the command still writes them, and decoders that read only their JSON agree."""

import itertools
import json
import runpy
from math import comb
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from chanlab_commands.csi.csi_codec import main
from csifb.beams.prior import Site
from csifb.beams.store import load_prior, prior_id, save_prior
from csifb.bits.bitstream import read_stream, write_stream

FOLDER = Path(__file__).parents[2] / "conformance"
BEAMS, TYPE_TWO = (sorted(path.stem for path in FOLDER.glob(f"{method}-*.csi")) for method in ("beams", "etype2"))


def published(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def check_precoders(record, found):
    ours = np.array(record["precoders"]) @ [1, 1j]
    assert (np.abs(np.sum(ours.conj() * found, axis=1) / np.linalg.norm(found, axis=1)) ** 2).min() > 0.9999


def test_the_page_lists_every_set():
    page = (FOLDER / "README.md").read_text()
    assert BEAMS and TYPE_TWO and all(f"`{name}`" in page for name in BEAMS + TYPE_TWO)


@pytest.mark.parametrize("name", BEAMS + TYPE_TWO)
def test_the_command_writes_the_published_vectors(tmp_path, name):
    main(["vectors", "--model", name.partition("-")[0], str(FOLDER / f"{name}.csi"), str(tmp_path / "v.json")])
    expected, found = published(name), json.loads((tmp_path / "v.json").read_text())
    for old, new in zip(expected["reports"], found["reports"], strict=True):
        np.testing.assert_allclose(new.pop("precoders"), old.pop("precoders"), atol=1e-4)
    assert found == expected
    assert not found["model"] or (tmp_path / found["model"]).read_text() == (FOLDER / found["model"]).read_text()


@pytest.mark.parametrize("name", BEAMS)
def test_a_second_decoder_of_beams_conforms(name):
    second, vectors = runpy.run_path(str(Path(__file__).with_name("beams_reference.py"))), published(name)
    prior = json.loads((FOLDER / vectors["model"]).read_text())
    prior = SimpleNamespace(**jax.tree.map(np.array, prior, is_leaf=lambda node: isinstance(node, list)))
    sizes, values, frame = (vectors["panel"], vectors["subbands"], vectors["rank"]), None, None
    for record in vectors["reports"]:
        previous, symbols = values if record["snapshot"] % vectors["refresh"] else None, record["symbols"]
        (mode, *sent), values = second["decode"](prior, *sizes, record["bits"], previous)
        frame = frame if mode else sent
        assert (mode, frame) == (symbols["mode"], symbols["frame"])
        assert [list(at) for at in values] == vectors["derived"]["order"]
        assert list(values.values()) == list(map(complex, symbols["real"], symbols["imag"]))
        if vectors["panel"][2] == 2 and any(values.values()):  # the second decoder renders no others
            check_precoders(record, second["precoders"](*sizes, [mode, *frame], values))


def decode_type_two(vectors, text):
    """The symbols and the precoders, from the page beside the vectors alone."""
    bits, rank, n3 = iter(text), vectors["rank"], vectors["subbands"]
    n1, n2, o1, o2, beams, taps, most = vectors["derived"].values()
    span = 2 * taps if n3 > 19 else n3

    def read(values):
        return int("0" + "".join(itertools.islice(bits, (values - 1).bit_length())), 2)

    def subset(first, below, size):
        index = read(comb(below - first, size))
        sets = itertools.combinations(range(first, below), size)
        return list(next(s for s in sets if sum(comb(below - 1 - n, size - i) for i, n in enumerate(s)) == index))

    count, rotation, chosen = 1 + read(min(rank, 2) * most), read(o1 * o2), subset(0, n1 * n2, beams)
    window = -(-read(span if n3 > 19 else 1) % span)
    delays = [[0, *(n + (n3 - span) * (n >= window + span) for n in subset(1, span, taps - 1))] for _ in range(rank)]
    bitmap = np.reshape([read(2) for _ in range(rank * 2 * beams * taps)], (rank, 2 * beams, taps))
    strongest = [np.flatnonzero(bitmap[0, :, 0])[read(count)]] if rank == 1 else [read(2 * beams) for _ in range(rank)]
    reference = [read(16) for _ in range(rank)]
    amplitudes, phases, total = 0 * bitmap, 0 * bitmap, np.zeros((rank, 2, n1, n2, n3), complex)
    column, row, subband = np.ogrid[:n1, :n2, :n3]
    for at in map(tuple, np.argwhere(bitmap)):
        layer, (polarisation, beam), tap = at[0], divmod(at[1], beams), at[2]
        amplitudes[at], phases[at] = (7, 0) if at[1:] == (strongest[layer], 0) else (read(8), read(16))
        octaves = (amplitudes[at] - 7) / 2 + (reference[layer] - 15) / 4 * (polarisation != strongest[layer] // beams)
        across, down = chosen[beam] % n1 + rotation // o2 / o1, chosen[beam] // n1 + rotation % o2 / o2
        turns = phases[at] / 16 + column * across / n1 + row * down / n2 + subband * delays[layer][tap] / n3
        total[layer, polarisation] += 2**octaves * np.exp(2j * np.pi * turns)
    assert bitmap.sum() == count and "1" not in bits
    symbols = rotation, chosen, window, delays, bitmap, strongest, reference, amplitudes, phases
    return [np.asarray(each).tolist() for each in symbols], total.reshape(rank, -1, n3)


@pytest.mark.parametrize("name", TYPE_TWO)
def test_a_second_decoder_of_type_two_conforms(name):
    vectors = published(name)
    for record in vectors["reports"]:
        symbols, precoders = decode_type_two(vectors, record["bits"])
        assert symbols == list(record["symbols"].values())
        check_precoders(record, precoders)


def test_a_sites_prior_is_written_whole_and_others_are_refused(tmp_path, stored, refused):
    header, reports = read_stream(FOLDER / "beams-4x1x1-fine.csi")
    ports = np.diag(np.exp(1j * np.arange(4))).astype(np.complex64)
    save_prior(tmp_path, prior := load_prior()._replace(site=Site(header.grid.panel, ports)))
    write_stream(tmp_path / "z.csi", header._replace(model_id=prior_id(prior)), reports)
    files = [str(tmp_path / name) for name in ("z.csi", "v.json")]
    assert "wrong model" in refused(main, "vectors", "--model", "beams", *files)
    assert "beams and etype2" in refused(main, "vectors", "--model", "paths", stored / "paths-1.csi", files[1])
    main(["vectors", "--model", str(tmp_path), "--samples", "1", *files])
    vectors = json.loads((tmp_path / "v.json").read_text())
    model = json.loads((tmp_path / vectors["model"]).read_text())
    assert len(vectors["reports"]) == 1 and model["site"] == "4x1x1"
    assert np.array_equal(np.array(model["ports"]) @ [1, 1j], ports)
