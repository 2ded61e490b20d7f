"""`beams` with memory: each report is coded given the whole numbers that the base station has already decoded."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from csifb.beams.codec import block_size, checked
from csifb.beams.coder import Coder, choose, coder_of, parse, reports_of, vectors_of, with_frame
from csifb.beams.prior import Prior
from csifb.beams.syntax import Symbols
from csifb.channels import Grid, Precoders
from csifb.codec import Codec, StreamCodec, over_rows
from csifb.precoding import precoders_of

REFRESH = 16
"""One report in this many stands alone, so a loss costs 80 ms at most where reports are 5 ms apart."""


class State(NamedTuple):
    """One end's memory, with a row for each stream. Its size never changes."""

    age: Any
    """The reports since the last refresh, lost ones included."""
    last: Symbols
    vectors: Any
    """The decoder's last good (layer, port, subband) precoders; before any, a beam straight ahead."""
    held: Any
    """Whether the decoder's latest precoders are held ones, because their report was lost or needs one that was."""


class Received(NamedTuple):
    precoders: Precoders
    held: np.ndarray
    """(sample, time): where the precoders are only the last good ones."""


def stream_codec(
    prior: Prior, grid: Grid, bits: int, rank: int = 1, refresh: int = REFRESH, paths: int | None = None
) -> StreamCodec:
    """Steps over a `State`, for one (stream, ...) snapshot or (stream, bits) report at a time.

    Reports 0, `refresh`, 2 `refresh` and so on are those of `beams_codec`. For each other, the encoder chooses whether
    to use memory. Call `decode` for every report, lost or not: `arrived` tells which
    streams' reports came, and the `held` of its state tells which precoders are not new.
    """
    coder = _coder(prior, grid, bits, rank, refresh, paths)
    return StreamCodec(partial(_init, coder), partial(_encode, coder, refresh), partial(_decode, coder, refresh))


def memory_codec(
    prior: Prior, grid: Grid, bits: int, rank: int = 1, refresh: int = REFRESH, paths: int | None = None
) -> Codec:
    """`stream_codec` over whole (sample, time, ...) arrays. With one leading axis or none, each snapshot is alone."""
    coder = _coder(prior, grid, bits, rank, refresh, paths)
    return Codec(partial(_encode_all, coder, refresh), lambda reports: _receive(coder, refresh, reports)[0], bits=bits)


def receive(
    prior: Prior, grid: Grid, reports: np.ndarray, arrived: np.ndarray, rank: int = 1, refresh: int = REFRESH
) -> Received:
    """Decode (sample, time, bits) reports of which only those that `arrived`, (sample, time), can be used."""
    return _receive(_coder(prior, grid, reports.shape[-1], rank, refresh, None), refresh, reports, arrived)


def _coder(prior: Prior, grid: Grid, bits: int, rank: int, refresh: int, paths: int | None) -> Coder:
    require(1 <= refresh < 2**31, f"`refresh` must be 1 or more (and below 2^31), not {refresh}")
    return coder_of(prior, grid, bits, rank, paths)


def _init(coder: Coder, streams: int = 1) -> State:
    state = _init_encoder(coder, streams)
    return state._replace(vectors=vectors_of(coder, state.last))


def _init_encoder(coder: Coder, streams: int) -> State:
    last = Symbols(np.zeros((streams, 4), np.int32), np.zeros((streams, len(coder.layout.positions)), np.int32))
    return State(np.int32(0), last, None, np.ones(streams, bool))


def _encode(coder: Coder, refresh: int, state: State, snapshots: Any) -> tuple[State, np.ndarray]:
    snapshots, axes = checked(coder, snapshots)
    streams, leading = len(state.held), snapshots.shape[:-axes]
    require(leading == (streams,), f"expected one snapshot for each of {streams} streams, not leading axes {leading}")
    last = state.last if state.age else None
    goal, found = choose(coder, precoders_of(snapshots, coder.rank).values, last)
    symbols = with_frame(Symbols(goal.header, found.cells), last)
    return state._replace(age=(state.age + 1) % refresh, last=symbols), reports_of(coder, found)


def _decode(coder: Coder, refresh: int, state: State, reports: Any, arrived: Any = True) -> tuple[State, Precoders]:
    reports, streams = np.asarray(reports), len(state.held)
    require(reports.shape[:-1] == (streams,), f"expected one report for each of {streams} streams, not {reports.shape}")
    require(np.shape(arrived) in ((), (streams,)), f"`arrived` must have one flag for each of {streams} streams")
    arrived = np.broadcast_to(np.asarray(arrived, bool), streams)
    symbols = parse(coder, np.where(arrived[:, None], reports, 0), state.last if state.age else None)
    good = arrived & ((symbols.header[:, 0] == 0) | ~state.held)
    new, old = (symbols, vectors_of(coder, symbols)), (state.last, state.vectors)
    last, vectors = jax.tree.map(lambda first, second: np.where(good, first.T, second.T).T, new, old)
    return State((state.age + 1) % refresh, last, vectors, ~good), Precoders(vectors.copy(), coder.grid)


def _encode_all(coder: Coder, refresh: int, snapshots: Any) -> np.ndarray:
    def block(streams: Any) -> np.ndarray:
        state, reports = _init_encoder(coder, len(streams)), np.empty((*streams.shape[:2], coder.bits), np.uint8)
        for time in range(streams.shape[1]):
            state, reports[:, time] = _encode(coder, refresh, state, streams[:, time])
        return reports

    return _over_streams(coder, block, *checked(coder, snapshots))


def _receive(coder: Coder, refresh: int, reports: Any, arrived: Any = None) -> Received:
    def block(streams: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        (reports, arrived), state = streams, _init(coder, len(streams[0]))
        vectors, held = np.empty((*arrived.shape, *coder.shape), np.complex64), np.empty(arrived.shape, bool)
        for time in range(arrived.shape[1]):
            state = _decode(coder, refresh, state, reports[:, time], arrived[:, time])[0]
            vectors[:, time], held[:, time] = state.vectors, state.held
        return vectors, held

    reports = np.asarray(reports)
    arrived = np.ones(reports.shape[:-1], bool) if arrived is None else np.asarray(arrived)
    require(arrived.shape == reports.shape[:-1], f"`arrived` must have shape {reports.shape[:-1]}, not {arrived.shape}")
    vectors, held = _over_streams(coder, block, (reports, arrived), 1)
    return Received(Precoders(vectors, coder.grid), held)


def _over_streams(coder: Coder, block: Any, batch: Any, axes: int) -> Any:
    """Apply a function of (stream, time, ...) blocks, where a snapshot or a report has `axes` axes."""
    blocks, shape = partial(map_blocks, block, size=block_size(coder)), jax.tree.leaves(batch)[0].shape
    if len(shape) >= axes + 2:
        return over_rows(blocks, batch, axes + 1)

    def alone(rows: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[:, 0], blocks(jax.tree.map(lambda leaf: leaf[:, None], rows)))

    return over_rows(alone, batch, axes)
