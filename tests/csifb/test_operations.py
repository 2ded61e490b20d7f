"""The encoders' counts of multiply-accumulates."""

import numpy as np
import pytest

from csifb.channels import Grid, Panel, Precoders
from csifb.codebooks import etype2_search
from csifb.methods import Job, source_of

GRID = Grid(Panel(8, 2, 2), 4, 13, 13)


@pytest.mark.parametrize(("panel", "combination", "rank", "rotations"), [("8x2x2", 4, 1, 16), ("2x1x2", 2, 3, 4)])
def test_type_two_counts_the_products_that_it_makes(monkeypatch, random, panel, combination, rank, rotations):
    grid, product, counted = Grid(Panel.parse(panel), 4, 13, 13), etype2_search._product, []

    def counting(rows, matrix):
        counted.append(rows.size * len(matrix))
        return product(rows, matrix)

    monkeypatch.setattr(etype2_search, "_product", counting)
    fitted = source_of("etype2").open(Job(options={"combination": combination}, rank=rank, grid=grid))
    vectors = random.normal(size=(1, rank, grid.panel.ports, 13, 2)) @ [1, 1j]
    fitted.codec.encode(Precoders(vectors, grid))
    to_beams = rotations * grid.panel.ports // 2 * vectors.size
    assert fitted.encoder_macs(None) == 4 * (sum(counted) + to_beams)


def test_type_one_tries_every_beam_and_phase():
    assert source_of("type1").open(Job(grid=GRID)).encoder_macs(None) == 4 * (32 * 8 * 4) * 32 * 13


def test_beams_counts_its_context_model_and_its_transforms():
    """By hand, for 256 coefficients, 4 paths and 7 rounds. The search for a frame adds under 1 %."""
    context = 256 * 48 * (54 + 4 * (48 + 48 + 44))
    transforms = 4 * (2 * 32 * 32 * 13 + 7 * 2 * 32 * 13 * 13)
    counted = source_of("beams").open(Job(bits=111, grid=GRID)).encoder_macs(111)
    np.testing.assert_allclose(counted, context + transforms, rtol=0.01)
