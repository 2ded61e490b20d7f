"""The steps between unit vectors and reports, for one prior, grid, budget and rank. Each takes one batch axis."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from chanlab_common.batches import map_chunks
from chanlab_common.compilation import single_kernel
from chanlab_common.errors import require
from csifb.beams import range_coder
from csifb.beams.alignment import TINY, Tuning, align
from csifb.beams.context import complex_of
from csifb.beams.frame import choose_frame, frame_matrix, slant_matrix, to_subbands
from csifb.beams.layout import Layout, coded_count, layout_of
from csifb.beams.network import by_output
from csifb.beams.prior import Prior, header_tables
from csifb.beams.search import FEW_PATHS, Found, Goal, Price, search
from csifb.beams.syntax import CARRIES, Symbols, read
from csifb.channels import Grid
from csifb.precoding import unit_vectors

MIN_BITS, MAX_BITS, MAX_RANK, MAX_PORTS, MAX_COEFFICIENTS = 16, 4096, 4, 256, 2**21
PATHS = 4
"""The search's default, with which a report takes about a reporting period or less."""
CAUTION, PROMISE = 1.08, 0.9
"""The factors on `Aligned.error` by which `choose` compares goals, and a result with a goal."""
CHUNK = 16
"""The reports in one compiled call, whose working arrays then stay in cache."""


class Coder(NamedTuple):
    prior: Prior
    grid: Grid
    bits: int
    rank: int
    layout: Layout
    on_device: tuple[Any, Layout]
    """The prior's weights and the layout, copied once to the CPU: a report's steps are too small for a GPU."""
    ports: np.ndarray
    ports_back: np.ndarray
    tables: np.ndarray
    """(2, 4, symbol): the header's shares for a report that must stand alone, and for one that may use memory."""
    frame_bits: float
    """About what a frame takes."""
    coded: np.ndarray
    """(layer, beam, delay): whether a report covers each coefficient."""
    paths: int
    tuning: Tuning = Tuning()
    price: Price = Price()

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rank, self.grid.panel.ports, self.grid.subbands


def coder_of(prior: Prior, grid: Grid, bits: int, rank: int = 1, paths: int | None = None) -> Coder:
    panel, site = grid.panel, prior.site
    require(MIN_BITS <= bits <= MAX_BITS, f"beams takes from {MIN_BITS} to {MAX_BITS} `bits`, not {bits}")
    require(panel.ports <= MAX_PORTS, f"beams takes up to {MAX_PORTS} ports, not {panel.ports}")
    most = min(MAX_RANK, panel.ports)
    require(1 <= rank <= most, f"on {panel.ports} ports, beams takes a `rank` from 1 to {most}, not {rank}")
    size = rank * panel.ports * grid.subbands
    require(size <= MAX_COEFFICIENTS, f"beams takes up to {MAX_COEFFICIENTS} layers x ports x subbands, not {size}")
    require(paths is None or 1 <= paths <= 256, f"the search keeps from 1 to 256 `paths`, not {paths}")
    if site:
        require(site.panel == panel, f"this prior was trained for a panel of {site.panel}, not {panel}")
    count = coded_count(panel, grid.subbands, rank, bits)
    ports = site.ports if site else slant_matrix(panel)
    tables = np.stack([header_tables(prior, panel, memory) for memory in (False, True)])
    layout = layout_of(panel, grid.subbands, rank, count)
    held = jax.device_put((by_output(prior.context), layout), jax.local_devices(backend="cpu")[0])
    frame_bits = 0.75 * np.log2(np.count_nonzero(tables[0], axis=1).prod())
    coded = np.isin(np.arange(size), layout.positions).reshape(rank, panel.ports, -1)
    return Coder(
        prior, grid, bits, rank, layout, held, ports, np.linalg.inv(ports), tables, frame_bits, coded, paths or PATHS
    )


def goal_of(coder: Coder, vectors: np.ndarray, last: Symbols | None = None) -> Goal:
    """What to code for (report, layer, port, subband) vectors: given the `last` symbols where any of their cells is
    not zero, and otherwise alone."""
    panel, positions, site = coder.grid.panel, coder.layout.positions, coder.prior.site
    vectors = coder.ports @ vectors.astype(np.complex64)
    header = np.zeros((len(vectors), 4), np.int32)
    remembers = last.cells.any(axis=1) if last else np.zeros(len(vectors), bool)
    if (site is None or site.steered) and not remembers.all():
        header[~remembers, 1:] = choose_frame(vectors[~remembers], panel)
    frames = np.where(remembers[:, None], last.header, header) if last else header
    beams = frame_matrix(frames[:, 1:], panel)[:, None] @ vectors
    previous = spread(coder, complex_of(last.cells)) if last else None
    spare = np.where(remembers, np.float32(coder.bits - 4), np.float32(coder.bits - coder.frame_bits))
    coefficients, need, carry, error = align(beams, coder.coded, spare, coder.tuning, previous)
    target, need = (values.reshape(len(vectors), -1)[:, positions] for values in (coefficients, need))

    wanted = np.maximum(256 * carry, TINY)
    header[:, 0] = remembers * (1 + np.abs(np.log(CARRIES[1:] / wanted[:, None])).argmin(axis=1))
    layer, anchors = positions // (panel.ports * coder.grid.subbands), target[:, coder.layout.anchor] + TINY
    turn = (np.abs(anchors) / anchors)[:, np.argsort(layer[coder.layout.anchor])][:, layer]
    target *= np.where(remembers[:, None], np.clip(CARRIES[header[:, 0]] / wanted, 0.9, 1.1)[:, None], turn)
    need = need.cumsum(axis=1)
    return Goal(header, target, 1 - (need + TINY) / (need[:, -1:] + TINY), beams, error)


def find(coder: Coder, goal: Goal, last: Symbols | None = None) -> Found:
    """Search for each goal's report. Given the `last` symbols, a report starts with its mode."""
    price = jax.tree.map(np.float32, coder.price)
    return each(
        _search(coder.paths),
        (*_shared(coder, last), price),
        goal._replace(beams=None, error=None),
        _cells(coder, last, len(goal.header)),
        jit=single_kernel if coder.paths <= FEW_PATHS else jax.jit,
    )


def choose(coder: Coder, vectors: np.ndarray, last: Symbols | None = None) -> tuple[Goal, Found]:
    """Each report: the one that stands alone or, given the `last` symbols, the one that uses them if it is better.

    A search takes most of a reporting period, so the goal that promises less error is searched first. If that is the
    one with memory, and it then falls short of the other's promise, both are searched and the higher SGCS is sent.
    """
    if last is None:
        goal = goal_of(coder, vectors)
        return goal, find(coder, goal)
    # One call for both goals, since for few reports its time is mostly overhead.
    twice = Symbols(*(np.concatenate([0 * part, part]) for part in last))
    both = goal_of(coder, np.concatenate([vectors, vectors]), twice)
    count = len(vectors)
    alone = _rows(both, slice(count))
    goal = _rows(both, np.arange(count) + count * (both.error[count:] * CAUTION < alone.error))
    chosen = goal, find(coder, goal, last)
    reached = _similarity(coder, *chosen)
    doubted = np.flatnonzero((goal.header[:, 0] > 0) & (1 - reached > PROMISE * alone.error))
    if len(doubted):
        other, before = _rows(alone, doubted), _rows(last, doubted)
        second = other, find(coder, other, before)
        wins = _similarity(coder, *second) > reached[doubted]
        for leaf, better in zip(jax.tree.leaves(chosen), jax.tree.leaves(second), strict=True):
            leaf[doubted[wins]] = better[wins]
    return chosen


def _rows(arrays: Any, rows: Any) -> Any:
    return arrays._make(part[rows] for part in arrays)


def _similarity(coder: Coder, goal: Goal, found: Found) -> np.ndarray:
    """The SGCS, whose care over scale these bounded values do not need."""
    sent = beams_of(coder, complex_of(found.cells))
    inner, power = (np.abs(np.vecdot(each.mT, sent.mT)) for each in (goal.beams, sent))
    return (inner**2 / (power + TINY)).sum(axis=(1, 2)) / inner[0].size


def with_frame(symbols: Symbols, last: Symbols | None) -> Symbols:
    """A report with memory keeps the last one's frame."""
    if last is None:
        return symbols
    kept = (symbols.header[:, :1] > 0) & (np.arange(4) > 0)
    return Symbols(np.where(kept, last.header, symbols.header), symbols.cells)


def reports_of(coder: Coder, found: Found) -> np.ndarray:
    return range_coder.write(found.offsets, found.shifted, coder.bits)


def parse(coder: Coder, reports: np.ndarray, last: Symbols | None = None) -> Symbols:
    """The symbols of (report, bit) zeros and ones."""
    require(reports.shape[-1] == coder.bits, f"a report of this codec has {coder.bits} bits, not {reports.shape[-1]}")
    require(((reports == 0) | (reports == 1)).all(), "reports must hold only zeros and ones")
    padded = np.zeros((len(reports), max(512, 1 << (coder.bits - 1).bit_length())), np.uint8)  # one program for many
    padded[:, : coder.bits] = reports
    return with_frame(each(read, _shared(coder, last), padded, _cells(coder, last, len(reports))), last)


def vectors_of(coder: Coder, symbols: Symbols) -> np.ndarray:
    """(report, layer, port, subband) unit vectors, with each subband's layers orthogonal."""
    beams = beams_of(coder, complex_of(symbols.cells))
    beams += np.eye(*coder.shape[:2], dtype=np.float32)[..., None] * ~beams.any(axis=-2, keepdims=True)
    back = coder.ports_back @ frame_matrix(symbols.header[:, 1:], coder.grid.panel).conj().mT
    vectors = unit_vectors(back[:, None] @ beams)
    if coder.rank == 1:
        return vectors
    # The true layers are orthogonal, so the nearest orthogonal ones are nearer to them.
    left, _, right = np.linalg.svd(np.moveaxis(vectors, -1, 1), full_matrices=False)
    return np.moveaxis(left @ right, 1, -1)


def spread(coder: Coder, values: np.ndarray) -> np.ndarray:
    """(report, count) values in coding order, to (report, layer, beam, delay)."""
    whole = np.zeros((len(values), coder.coded.size), values.dtype)
    whole[:, coder.layout.positions] = values
    return whole.reshape(-1, *coder.shape)


def beams_of(coder: Coder, values: np.ndarray) -> np.ndarray:
    """The same, to (report, layer, beam, subband)."""
    return to_subbands(spread(coder, values))


def each(function: Callable[..., Any], shared: tuple[Any, ...], *batches: Any, jit: Any = single_kernel) -> Any:
    """`function(*shared, *batches)` as NumPy arrays, for a function of transposed arrays, with the reports last.

    It compiles for one report, or for `CHUNK`.
    """
    rows, compiled = len(jax.tree.leaves(batches)[0]), partial(_compiled(function, jit), shared)
    if rows == 1:
        return jax.tree.map(np.array, compiled(*batches))
    return map_chunks(compiled, *batches, size=CHUNK if rows > CHUNK // 4 else 1, exact=True)


@cache
def _compiled(function: Callable[..., Any], jit: Any) -> Callable[..., Any]:
    transposed = partial(jax.tree.map, jnp.transpose)
    return jit(lambda shared, *batches: transposed(function(*shared, *transposed(batches))))


def _shared(coder: Coder, last: Symbols | None) -> tuple[Any, ...]:
    return *coder.on_device, coder.tables[int(last is not None)], np.int32(coder.bits)


def _cells(coder: Coder, last: Symbols | None, reports: int) -> np.ndarray:
    return last.cells if last else np.zeros((reports, len(coder.layout.positions)), np.int32)


@cache
def _search(paths: int) -> Callable[..., Found]:
    return partial(search, paths=paths)
