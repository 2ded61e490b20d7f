"""What a site's array is, found from its own precoders: each port's gain, phase and place, or a fixed basis.

On an ideal panel, the correlation of two ports in one user's channel depends only on the step between them. So pairs
of ports whose correlations move together, from user to user, are the same step apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from csifb.beams.frame import frame_matrix
from csifb.beams.layout import weakness
from csifb.beams.prior import Site
from csifb.channels import Panel

MAX_VALUES = 2**24


class _Lines(NamedTuple):
    """Ports joined into straight lines of the panel."""

    ports: np.ndarray
    phases: np.ndarray
    """(line, place): each port, and its phase error from the line's first."""
    score: float


def calibrated(vectors: np.ndarray, panel: Panel) -> Site | None:
    """The site whose ports make (sample, layer, port, subband) precoders most like an ideal panel's, if any does."""
    columns = np.moveaxis(vectors[: MAX_VALUES // panel.ports**2, :2], 1, -1)
    columns = columns.reshape(*columns.shape[:2], -1)
    power = (np.abs(columns) ** 2).sum(axis=-1, keepdims=True)
    gains = np.sqrt(np.maximum(power.mean(axis=(0, 2)) / power.mean(), 0.01))
    columns = columns / np.sqrt(power + 1e-12)
    correlations = columns @ columns.conj().mT
    for down in _lines(correlations, panel.rows, 2 * panel.rows + 2):
        top = down.ports[:, 0]
        for across in _lines(correlations[:, top[:, None], top], panel.columns, 6):
            order, phases = down.ports[across.ports], down.phases[across.ports] + across.phases[..., None]
            ports = np.eye(panel.ports)[order.ravel()] * np.exp(-1j * phases).reshape(-1, 1) / gains
            return Site(panel, (_polarisation_basis(ports @ vectors, panel) @ ports).astype(np.complex64))
    return None


def fixed_basis(vectors: np.ndarray, panel: Panel) -> Site:
    """The site whose beams are the precoders' principal directions, strongest first, with no frame to send."""
    columns = np.moveaxis(vectors[:, :2], -2, 0).reshape(panel.ports, -1)
    basis = np.linalg.eigh(columns @ columns.conj().T)[1][:, ::-1]
    strongest_first = np.argsort(weakness(panel, 1, 1).ravel(), kind="stable")
    beams = frame_matrix(np.zeros(3, np.int32), panel)[strongest_first]
    return Site(panel, (basis @ beams).conj().T.astype(np.complex64), steered=False)


def _lines(correlations: np.ndarray, length: int, tries: int) -> list[_Lines]:
    """Ways to join all the ports in lines of this length, best first. Each repeats the step from port 0 to another.

    Near neighbours score higher. Elevation spreads less than azimuth, so a column's are found before a row's.
    """
    count, found = correlations.shape[-1], []
    if length == 1:
        return [_Lines(np.arange(count)[:, None], np.zeros((count, 1)), 0)]
    mass = (np.abs(correlations) ** 2).mean(axis=0) + 1e-12
    for partner in 1 + np.argsort(-mass[0, 1:])[:tries]:
        match = np.tensordot(correlations[:, 0, partner].conj(), correlations, 1) / len(correlations)
        likeness = np.abs(match) / np.sqrt(mass * mass[0, partner])
        scores = np.pad(likeness - 1e3 * np.eye(count), (0, count // length))
        scores[count:, count:] = -1e3  # the padding leads to each line's first port, and from its last
        onward = linear_sum_assignment(scores, maximize=True)[1]
        places = [onward[count:]]
        for _ in range(length - 1):
            places.append(onward[places[-1]])
        ports = np.stack(places, axis=1)
        if np.array_equal(np.sort(ports, axis=None), np.arange(count)):
            steps = ports[:, :-1], ports[:, 1:]
            phases = np.pad(-np.angle(match[steps]).cumsum(axis=1), ((0, 0), (1, 0)))
            found.append(_Lines(ports, phases, likeness[steps].mean() + mass[steps].mean()))
    return sorted(found, key=lambda lines: -lines.score)


def _polarisation_basis(vectors: np.ndarray, panel: Panel) -> np.ndarray:
    """(port, port): onto the two polarisations that precoders most often keep to, the Stokes vectors' main axis."""
    if panel.polarisations == 1:
        return np.eye(panel.ports)
    pauli = np.array([[[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
    halves = vectors[:, :2].reshape(-1, 2, panel.ports // 2 * vectors.shape[-1])
    stokes = np.einsum("kij,nji->nk", pauli, halves @ halves.conj().mT).real
    axis = np.linalg.eigh(stokes.T @ stokes)[1][:, -1]
    return np.kron(np.linalg.eigh(np.tensordot(axis, pauli, 1))[1].conj().T, np.eye(panel.ports // 2))
