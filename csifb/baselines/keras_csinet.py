"""Reading the weights of CsiNet as its authors' Keras programs save them."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from chanlab_common.errors import require
from chanlab_common.storage.model_files import MAX_MODEL_BYTES
from csifb.baselines.networks import CsiNet

SIDE = 32
NAMES = {
    "kernel": ("params", "kernel"),
    "bias": ("params", "bias"),
    "gamma": ("params", "scale"),
    "beta": ("params", "bias"),
    "moving_mean": ("batch_stats", "mean"),
    "moving_variance": ("batch_stats", "var"),
}
"""Each of Keras's arrays, as a Flax collection and name."""
LAYERS = {
    "conv2d": [f"conv2d_{number}" for number in range(1, 9)],
    "batch_normalization": [f"batch_normalization_{number}" for number in range(1, 8)],
    "dense": ["to_code", "from_code"],
}


def read_keras_csinet(path: Path | str) -> tuple[dict[str, Any], CsiNet]:
    """The variables and the network of a file saved channels-first or channels-last."""
    variables: dict[str, Any] = {"params": {}, "batch_stats": {}}
    with h5py.File(path) as file:
        layers = file.get("model_weights", file)
        for kind, ours in LAYERS.items():
            # Keras numbers the layers of a kind from 0, from 1, or from wherever the process had got to.
            theirs = sorted(
                (name for name in layers if re.fullmatch(rf"{kind}(_\d+)?", name)), key=lambda n: (len(n), n)
            )
            require(len(theirs) == len(ours), f"it has {len(theirs)} {kind} layers, and CsiNet has {len(ours)}")
            for layer, group in zip(ours, theirs, strict=True):
                for label, array in layers[group][group].items():
                    require(array.nbytes <= MAX_MODEL_BYTES, "it is over 1 GiB")
                    collection, name = NAMES[label.removesuffix(":0")]
                    variables[collection].setdefault(layer, {})[name] = np.asarray(array, np.float32)
    params = variables["params"]
    # Keras normalises along the last axis and flattens in its own order, whichever axis holds the channels.
    channels_last = len(params["batch_normalization_1"]["scale"]) == 2
    if channels_last:
        order = np.arange(2 * SIDE * SIDE).reshape(-1, 2).T.ravel()
        params["to_code"]["kernel"] = params["to_code"]["kernel"][order]
        params["from_code"] = {name: array[..., order] for name, array in params["from_code"].items()}
    return variables, CsiNet(SIDE, SIDE, len(params["to_code"]["bias"]), by_channel=channels_last)
