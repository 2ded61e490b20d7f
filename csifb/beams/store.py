"""Priors on disk, and those that ship in the package."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import MODEL_FILE, fingerprint, read_model, write_model
from csifb.beams.network import MAX_COLUMN, layer_shapes
from csifb.beams.prior import DIRECTIONS, Prior, Site
from csifb.beams.syntax import CARRIES
from csifb.channels import Panel

KIND, SYNTAX = "beams", 1
SHIPPED = (Path(__file__).parent / "priors" / "1",)
"""Every prior that was ever released, oldest first. None is changed or removed, so that its reports still open."""
MAX_SHARE = 2**12


def load_prior(folder: Path | str | None = None) -> Prior:
    """The prior in a run folder, or by default the newest shipped one."""
    folder = SHIPPED[-1] if folder is None else Path(folder)
    description, arrays = read_model(folder, KIND)
    with reading(folder / MODEL_FILE, "model"):
        require(description["syntax"] <= SYNTAX, f"its report syntax {description['syntax']} needs a newer chanlab")
        site = None
        if description["site"] is not None:
            site = Site(Panel.parse(description["site"]), arrays["ports"], bool(description["steered"]))
        prior = Prior(arrays["context"], arrays["directions"], arrays["modes"], site)
        _check(prior)
    return prior


def save_prior(folder: Path | str, prior: Prior) -> None:
    write_model(Path(folder), KIND, *contents(prior))


def prior_id(prior: Prior) -> bytes:
    """16 bytes of a SHA-256 of all that the prior holds."""
    description, arrays = contents(prior)
    return bytes.fromhex(fingerprint(bytearray(json.dumps(description), "ascii"), *jax.tree.leaves(arrays)))[:16]


def shipped_folder(identity: bytes) -> Path | None:
    """The folder of the shipped prior with this `prior_id`, if there is one."""
    return next((folder for folder in SHIPPED if prior_id(load_prior(folder)) == identity), None)


def contents(prior: Prior) -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the arrays of its file."""
    site, arrays = prior.site, {name: getattr(prior, name) for name in Prior._fields[:-1]}
    description = {"syntax": SYNTAX, "site": site and str(site.panel), "steered": site is None or bool(site.steered)}
    return description, jax.device_get(arrays | ({"ports": site.ports} if site else {}))


def _check(prior: Prior) -> None:
    typed = all(leaf.dtype == np.int32 for leaf in jax.tree.leaves(prior.context))
    sized = jax.tree.map(np.shape, prior.context) == layer_shapes(len(prior.context["first"]["bias"]))
    require(typed and sized, "its weights do not fit its description")
    columns = [np.abs(layer["kernel"].astype(np.int64)).sum(axis=0).max() for layer in prior.context.values()]
    require(max(columns) <= MAX_COLUMN, "its context model's weights are too large")
    for shares, shape in ((prior.directions, (2, DIRECTIONS)), (prior.modes, CARRIES.shape)):
        whole = shares.dtype == np.int32 and shares.shape == shape
        require(whole and shares.min() >= 1 and shares.max() <= MAX_SHARE, "its header's shares are damaged")
    if site := prior.site:
        square = site.ports.shape == (site.panel.ports,) * 2 and site.ports.dtype == np.complex64
        require(square and np.linalg.cond(site.ports) < 1e4, "its calibration is damaged")
