"""Orbax checkpoints of a training run. Each array is stored under its path, such as variables/params/Dense_0/bias."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from chanlab_common.errors import reading, require


class Checkpoints:
    """One folder of checkpoints: the newest two, and those at the steps in `keep`."""

    def __init__(self, folder: Path, keep: tuple[int, ...] = ()) -> None:
        self.folder, self.keep = folder, keep

    @cached_property
    def _manager(self) -> Any:
        """Made on first use, since it creates the folder and Orbax is slow to import."""
        orbax = _orbax()
        policies = orbax.checkpoint_managers
        options = orbax.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(2), policies.CustomSteps(self.keep)]),
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=orbax.options.MultiprocessingOptions(active_processes={0}),
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        return orbax.CheckpointManager(self.folder.resolve(), options=options)

    def save(self, state: Any, best: Any, history: list[Any]) -> None:
        """Save a `TrainState`, the best variables so far, and records that JSON can hold."""
        # Host arrays, so that any number of devices can restore them.
        named = unflatten_dict({name: np.asarray(leaf) for name, leaf in _by_name(state, best).items()})
        args, step = _orbax().args, int(named["step"])
        items = args.Composite(arrays=args.StandardSave(named), notes=args.JsonSave({"history": history}))
        try:
            saved = self._manager.save(step, args=items, force=True)
        except (OSError, ValueError) as error:  # the storage layer reports a full disk as a ValueError
            cause = str(error).partition(" [")[0]
            raise OSError(f"cannot write a checkpoint in {self.folder}; is the disk full? {cause}") from error
        if not saved:
            raise OSError(f"{self.folder} holds step {step} already")

    def restore(self, state: Any, best: Any) -> tuple[Any, Any, list[Any]] | None:
        """The newest of what `save` was given, in the form of `state` and `best`; None where nothing is saved."""
        if not (steps := kept_steps(self.folder)):
            return None
        args, wanted = _orbax().args, _by_name(state, best)
        with reading(self.folder / str(steps[-1]), "checkpoint (delete it to go on from the one before)"):
            items = args.Composite(arrays=args.StandardRestore(), notes=args.JsonRestore())
            saved = self._manager.restore(steps[-1], args=items)
            unnamed = isinstance(saved.arrays, list)  # as release 0.2 stored them
            stored = dict(zip(wanted, saved.arrays, strict=True)) if unnamed else flatten_dict(saved.arrays)
            leaves = _filled(wanted, stored)
        return *jax.tree.unflatten(jax.tree.structure((state, best)), leaves), saved.notes["history"]


def kept_steps(folder: Path) -> list[int]:
    """The steps that have a checkpoint in `folder`, in order."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def variables_at(folder: Path, step: int, like: Any = None) -> dict[str, Any]:
    """The variables after `step` updates, as nested dictionaries of NumPy arrays.

    Release 0.2's checkpoints hold no names, and take them from `like`: any variables of the same network.
    """
    steps = kept_steps(folder)
    require(
        step in steps, f"{folder} has no checkpoint at `step` {step}; it has {', '.join(map(str, steps)) or 'none'}"
    )
    with reading(folder / str(step), "checkpoint"):
        orbax = _orbax()
        stored = orbax.Checkpointer(orbax.StandardCheckpointHandler()).restore(folder.resolve() / str(step) / "arrays")
        if not isinstance(stored, list):
            return stored["variables"]
        require(like is not None, "release 0.2 stored no names; give variables of the same network as `like`")
        leaves, structure = jax.tree.flatten(like)
        return jax.tree.unflatten(structure, _filled(dict(enumerate(leaves, 1)), dict(enumerate(stored))))


def _orbax() -> Any:
    import orbax.checkpoint

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # its errors are also raised
    return orbax.checkpoint


def _by_name(state: Any, best: Any) -> dict[tuple[str, ...], Any]:
    """The leaves of (state, best) in order, each under its path."""
    parts = {**state._asdict(), "best": best}
    return {
        (part, *(jax.tree_util.keystr((key,), simple=True) for key in path)): leaf
        for part, tree in parts.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _filled(wanted: dict[Any, Any], stored: dict[Any, Any]) -> list[np.ndarray]:
    """The stored array for each wanted one, at the wanted precision, which follows JAX_ENABLE_X64."""
    fits = all(name in stored and np.shape(stored[name]) == np.shape(leaf) for name, leaf in wanted.items())
    require(fits, "its arrays are another network's or optimiser's")
    return [np.asarray(stored[name], jax.numpy.result_type(leaf)) for name, leaf in wanted.items()]
