"""The tables of docs/beams.md and docs/moving-phones.md: `python benchmarks/beams_tables.py`. It needs Sionna."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import tyro

import csifb
from csifb.beams.alignment import Tuning
from csifb.beams.codec import beams_codec
from csifb.beams.coder import choose, coder_of, parse, reports_of, vectors_of
from csifb.beams.examples import lesson_of
from csifb.beams.frame import slant_matrix
from csifb.beams.learning import learn
from csifb.beams.prior import Prior, Site
from csifb.beams.rings import SIZES
from csifb.beams.store import load_prior
from csifb.beams.training import fit_site
from csifb.channels.tr38901 import with_estimation_noise
from csifb.codebooks.etype2 import etype2_codec
from csifb.codebooks.etype2_layout import layout_of
from csifb.codebooks.etype2_report import payload_bits
from csifb.temporal.memory import memory_codec, receive

Part = Literal["targets", "elsewhere", "ablation", "miswired", "noisy", "fixed", "memory"]
Rows = Iterator[list[Any]]
TEST_SEED, TRAINING_SEED, TESTS = 2001, 2002, 304
"""No prior was trained or tuned on the test seed."""


@dataclass(frozen=True)
class Options:
    parts: tyro.conf.Positional[tuple[Part, ...]] = ("targets", "elsewhere", "ablation", "memory")
    """miswired, noisy and fixed each train on a site of 2,000 channels."""
    data: Path | None = None
    """UMa channels for the targets. By default they are simulated."""
    trial: Path | None = None
    """A second prior to show elsewhere, such as one that train_prior.py made without a scenario."""


@cache
def drawn(scenario: str, samples: int = TESTS, seed: int = TEST_SEED, **options: Any) -> csifb.Channels:
    return csifb.simulate(scenario, samples, seed, **options)


def scores(codec: csifb.Codec, truth: csifb.Precoders, given: Any = None) -> np.ndarray:
    return csifb.sgcs(truth, codec.decode(codec.encode(truth if given is None else given)))


def type_two(truth: csifb.Precoders, combination: int, given: Any = None) -> tuple[int, np.ndarray]:
    setting = truth.grid, combination, truth.shape[-3]
    return int(payload_bits(layout_of(*setting))), scores(etype2_codec(*setting), truth, given)


def bits_for(score: float, curve: dict[int, float]) -> float:
    """Between budgets, log(1 - SGCS) is taken as linear in log(bits)."""
    losses = -np.log1p(-np.array([score, *curve.values()]))
    return float(np.exp(np.interp(losses[0], losses[1:], np.log(list(curve)), np.nan, np.nan)))


def targets(options: Options) -> Rows:
    channels, prior = csifb.read_channels(options.data) if options.data else drawn("uma"), load_prior()
    yield ["Rank", "Combination", "Type II's bits", "SGCS", "beams at those bits", "Bits to match", "With 32 paths"]
    for rank, combination in (1, 1), (1, 3), (1, 4), (1, 6), (2, 3), (2, 4), (4, 4):
        truth = csifb.precoders_of(channels, rank)
        bits, theirs = type_two(truth, combination)
        ladder = [round(bits * share) for share in (0.48, 0.6, 0.75)]
        usual, slow = (
            {each: scores(beams_codec(prior, truth.grid, each, rank, paths), truth).mean() for each in budgets}
            for paths, budgets in ((None, [*ladder, bits]), (32, ladder if rank == 1 else []))
        )
        matched = [f"{bits_for(theirs.mean(), curve):.0f}" if curve else "" for curve in (usual, slow)]
        yield [rank, combination, bits, theirs.mean(), usual[bits], *matched]


def elsewhere(options: Options) -> Rows:
    priors = {"Shipped": load_prior()} | ({"Trial": load_prior(options.trial)} if options.trial else {})
    yield ["Channels", "Panel", "Bits", "Type II", *priors]
    settings = [("uma", "8x2x2"), ("umi", "8x2x2"), ("uma", "4x4x2"), ("umi", "4x4x2"), ("uma", "4x1x2")]
    for scenario, panel in [*settings, ("cdl-a", "8x2x2"), ("cdl-c", "8x2x2"), ("cdl-e", "8x2x2")]:
        truth = csifb.precoders_of(drawn(scenario, panel=panel))
        for combination in 1, 4:
            bits, theirs = type_two(truth, combination)
            ours = [scores(beams_codec(prior, truth.grid, bits), truth).mean() for prior in priors.values()]
            yield [scenario, panel, bits, theirs.mean(), *ours]


def ablation(options: Options, bits: int = 100) -> Rows:
    """Each variant, the whole codec included, is fine-tuned alike at this budget, so that it can adapt."""
    train, truth = (csifb.precoders_of(each) for each in (drawn("uma", 2000, TRAINING_SEED), drawn("uma")))
    shipped, grid = load_prior(), truth.grid

    def score(prior: Prior, bits: int = bits, paths: int | None = None, **changes: Any) -> float:
        coder = coder_of(prior, grid, bits, 1, paths)._replace(**changes)
        reports = reports_of(coder, choose(coder, truth.values[:, 0])[1])
        return csifb.sgcs(truth[:, 0], vectors_of(coder, parse(coder, reports))).mean()

    def tuned(prior: Prior, blanked: tuple[str, ...] = (), paths: int | None = None, **changes: Any) -> Prior:
        for half in np.split(train.values, 2):
            lesson = lesson_of(coder_of(prior, grid, bits, 1, paths)._replace(**changes), half)
            for name in blanked:
                getattr(lesson.examples.context, name)[:] = 0
            prior = learn(prior, lesson, 600, 2e-3)
        return prior

    no_mean, no_context = (jax.tree.map(np.copy, shipped.context) for _ in range(2))
    no_mean["last"]["kernel"][:, SIZES:] = no_mean["last"]["bias"][SIZES:] = 0
    no_context["first"]["kernel"][:], no_context["last"] = 0, no_mean["last"]
    whole, unaligned = tuned(shipped), Tuning(rounds=1, freedom=0)
    curve = {each: score(shipped, each) for each in (45, 60, 80, bits, 115)}
    sites = Site(grid.panel, slant_matrix(grid.panel), False), Site(grid.panel, np.eye(32, dtype=np.complex64))
    variants = {
        "Nothing": score(whole),
        "The frame: plain DFT beams": score(tuned(shipped._replace(site=sites[0]))),
        "Vertical and horizontal polarisation": score(tuned(shipped._replace(site=sites[1]))),
        "The search for the free phases": score(tuned(shipped, tuning=unaligned), tuning=unaligned),
        "The tree search: one path": score(tuned(shipped, paths=1), paths=1),
        "The predicted mean": score(tuned(shipped._replace(context=no_mean), ("real", "imag"))),
        "The mean and all context": score(tuned(shipped._replace(context=no_context), ("features", "real", "imag"))),
    }  # fmt: skip
    yield ["Left out", f"SGCS at {bits} bits", "Bits that it saves"]
    for name, value in variants.items():
        yield [name, value, f"{bits_for(variants['Nothing'], curve) - bits_for(value, curve):.0f}"]


def site(kind: Part) -> Rows:
    scenario, random = "cdl-c" if kind == "fixed" else "uma", np.random.default_rng(TRAINING_SEED)
    errors = np.eye(32)[random.permutation(32)] * 10 ** (random.normal(size=32) / 20)
    errors = (errors * np.exp(2j * np.pi * random.random(32))).astype(np.complex64)
    train, test = drawn(scenario, 2000, TRAINING_SEED), drawn(scenario)
    if kind == "miswired":
        train, test = (each.replace(values=errors @ each.values) for each in (train, test))
    truth = csifb.precoders_of(test)
    if kind == "noisy":
        train, test = (each.replace(values=with_estimation_noise(each.values, 10, len(each))) for each in (train, test))
    priors = load_prior(), fit_site(train, load_prior())
    yield [
        kind,
        "Type II",
        "Shipped",
        "Trained",
        *{"fixed": ["Quantised PCA"], "miswired": ["Shipped, ideal array"]}.get(kind, []),
    ]
    for combination in 1, 3, 4:
        bits, theirs = type_two(truth, combination, test)
        codecs = [beams_codec(prior, test.grid, bits) for prior in priors]
        codecs += [csifb.train("pca", train, bits=bits)] if kind == "fixed" else []
        ideal = [scores(codecs[0], csifb.precoders_of(drawn(scenario))).mean()] if kind == "miswired" else []
        yield [bits, theirs.mean(), *(scores(codec, truth, test).mean() for codec in codecs), *ideal]


def memory(options: Options) -> Rows:
    """On the last 8 of 16 snapshots, but for the losses, which are scored on all 16."""
    prior, random = load_prior(), np.random.default_rng(TEST_SEED)
    truths = {
        speed: csifb.precoders_of(drawn("uma", 64, rx=2, snapshots=16, speed_kmh=speed)) for speed in (3, 15, 30, 120)
    }
    slow, grid = truths[3], truths[3].grid

    def late(truth: csifb.Precoders, bits: int, refresh: int = 16) -> float:
        return scores(memory_codec(prior, grid, bits, refresh=refresh), truth)[:, 8:].mean()

    yield ["km/h", "Alone, 32 bits", "With memory", "Alone, 64 bits", "With memory"]
    for speed, truth in truths.items():
        yield [speed, *(late(truth, bits, refresh) for bits in (32, 64) for refresh in (1, 16))]
    whole = {bits: scores(memory_codec(prior, grid, bits), slow) for bits in (20, 28, 40, 56, 75)}
    yield ["Type II's bits", "SGCS", "Bits to match, last 8", "Over all 16"]
    for combination in 3, 4:
        bits, theirs = type_two(slow, combination)
        curves = {first: {each: found[:, first:].mean() for each, found in whole.items()} for first in (8, 0)}
        yield [bits, theirs[:, 8:].mean(), *(f"{bits_for(theirs[:, at:].mean(), curves[at]):.0f}" for at in curves)]
    yield ["Refresh, at 64 bits and 3 km/h", "No loss", "1 %", "10 %"]
    draws = random.random((3, *slow.shape[:2]))
    for refresh in 1, 4, 16:
        reports = memory_codec(prior, grid, 64, refresh=refresh).encode(slow)
        found = ([receive(prior, grid, reports, draw >= loss, 1, refresh)[0] for draw in draws[: 3 if loss else 1]]
                 for loss in (0, 0.01, 0.1))  # fmt: skip
        yield [refresh, *(np.mean([csifb.sgcs(slow, each) for each in group]) for group in found)]


def main(options: Options) -> None:
    tables = {"targets": targets, "elsewhere": elsewhere, "ablation": ablation, "memory": memory}
    for part in options.parts:
        for row in tables[part](options) if part in tables else site(part):
            cells = (f"{cell:.3f}" if isinstance(cell, np.floating) else str(cell) for cell in row)
            print("|", " | ".join(cells), "|", flush=True)
        print()


if __name__ == "__main__":
    main(tyro.cli(Options))
