"""Ridge and LightGBM: pooled regressions of the change from the last reading, on features of each window."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import map_chunks
from chanlab_common.errors import MissingExtra
from tsforecast.columns import FIELDS
from tsforecast.losses import QUANTILES
from tsforecast.side_inputs import carry_forward, side_inputs
from tsforecast.windows import Points, Pool

PENALTIES = 10.0 ** np.arange(-1, 6)
MOST_TREES, TREE_PATIENCE = 600, 20


class Examples(NamedTuple):
    """(point, feature) inputs, and the (point,) change that followed."""

    features: np.ndarray
    change: np.ndarray


class Regression(NamedTuple):
    predict: Callable[[np.ndarray], np.ndarray]
    """(point, feature) to (point, 4): the change's mean, then its `QUANTILES`."""
    budget: str
    parameters: int
    macs: int | None


def features_at(pool: Pool, points: Points, target: str, spread: float) -> np.ndarray:
    """The side inputs; then, over `spread`, the target's window less its last reading, and that reading."""
    columns = [pool.schema.index(name) for name in (*FIELDS, target)]
    return map_chunks(
        lambda part: _features(pool.windows(part)[..., columns], spread), pool.positions(points), size=1024
    )


@jax.jit
def _features(windows: Array, spread: float) -> Array:
    filled = jax.vmap(carry_forward)(windows)
    side, own = jax.vmap(side_inputs)(windows[..., :-1], filled[..., :-1]), filled[..., -1] / spread
    return jnp.concatenate([side, own[:, :-1] - own[:, -1:], own[:, -1:]], axis=1)


def ridge(train: Examples, held_out: Examples, seed: int) -> Regression:
    """argmin |X w + b - y|^2 + a |w|^2, with a chosen on the held-out rows, whose errors give the quantiles."""
    centre, level = train.features.mean(axis=0, dtype=np.float64), train.change.mean()
    centred = train.features - centre
    power, axes = np.linalg.eigh(centred.T @ centred)
    candidates = axes @ ((axes.T @ (centred.T @ (train.change - level)))[:, None] / (power[:, None] + PENALTIES))
    errors = held_out.change[:, None] - level - (held_out.features - centre) @ candidates
    best = int(np.argmin(np.mean(errors**2, axis=0)))
    offsets = level + np.append(0, np.quantile(errors[:, best], QUANTILES))
    return Regression(
        lambda features: (features - centre) @ candidates[:, [best]] + offsets,
        f"exact; penalty {PENALTIES[best]:g}",
        len(centre) + 1,
        len(centre),
    )


def require_lightgbm() -> None:
    if find_spec("lightgbm") is None:
        raise MissingExtra('LightGBM is not installed; run: pip install "chanlab[lightgbm]"')


def boosted_trees(train: Examples, held_out: Examples, seed: int) -> Regression:
    """One LightGBM for the mean and one for each quantile, each stopped on the held-out rows."""
    require_lightgbm()
    import lightgbm

    shared = {"learning_rate": 0.07, "feature_fraction": 0.3, "min_data_in_leaf": min(100, 1 + len(train.change) // 20)}
    shared |= {"max_bin": 63, "seed": seed, "deterministic": True, "force_col_wise": True, "verbosity": -1}
    rows = lightgbm.Dataset(*train, params=shared)
    validation = rows.create_valid(*held_out)
    objectives: list[dict] = [{"objective": "l2"}, *({"objective": "quantile", "alpha": q} for q in QUANTILES.tolist())]
    boosters = [
        lightgbm.train(
            shared | objective,
            rows,
            MOST_TREES,
            [validation],
            callbacks=[lightgbm.early_stopping(TREE_PATIENCE, verbose=False)],
        )
        for objective in objectives
    ]
    trees = [tree for booster in boosters for tree in booster.dump_model()["tree_info"]]
    return Regression(
        lambda features: np.stack([np.asarray(booster.predict(features)) for booster in boosters], axis=1),
        f"{len(trees):,} trees",
        sum(tree["num_leaves"] for tree in trees),
        None,
    )
