"""Orbax checkpoints of a training run."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_common.errors import reading


class Checkpoints:
    """One folder of checkpoints: the newest two, and those at the steps in `keep`."""

    def __init__(self, folder: Path, keep: tuple[int, ...] = ()) -> None:
        self.folder, self.keep = folder, keep

    @cached_property
    def _manager(self) -> Any:
        """Made on first use, since it creates the folder and Orbax is slow to import."""
        import orbax.checkpoint as orbax

        logging.getLogger("absl").setLevel(logging.ERROR)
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

    def save(self, step: int, arrays: Any, notes: dict[str, Any]) -> None:
        """Save a pytree of arrays, with notes that JSON can hold."""
        from orbax.checkpoint import args

        # Stored as host arrays, so that any number of devices can restore them.
        leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(arrays)]
        items = args.Composite(arrays=args.StandardSave(leaves), notes=args.JsonSave(notes))
        try:
            saved = self._manager.save(step, args=items, force=True)
        except ValueError as error:  # how the storage layer reports a full disk
            raise OSError(f"cannot write a checkpoint in {self.folder}: {error}") from error
        if not saved:
            raise OSError(f"{self.folder} holds step {step} already")

    def restore(self, template: Any) -> tuple[Any, dict[str, Any]] | None:
        """The newest arrays and notes, or None where nothing is saved."""
        from orbax.checkpoint import args

        step = self._manager.latest_step()
        if step is None:
            return None
        leaves, structure = jax.tree.flatten(jax.device_get(template))
        items = args.Composite(arrays=args.StandardRestore(leaves), notes=args.JsonRestore())
        with reading(self.folder / str(step), "checkpoint (delete it to go on from the one before)"):
            restored = self._manager.restore(step, args=items)
        return jax.tree.unflatten(structure, restored.arrays), restored.notes
