"""Time ours beside each peer: `python benchmarks/run.py`. It needs the `benchmarks` extra and idle cores."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal

import tyro

from chanlab_common.memory import keep_freed_memory

PARTS = {
    "images": "images:rows",
    "accuracy": "feedback:accuracy_rows",
    "steps": "training_steps:rows",
    "recipe": "forecasting:recipe_rows",
    "coding": "feedback:coding_rows",
    "codebooks": "codebooks:rows",
    "beams": "beams:rows",
    "transformer": "transformer:rows",
    "streaming": "forecasting:streaming_rows",
    "chronos": "chronos2:rows",
    "commands": "interfaces:command_rows",
    "scale": "interfaces:scale_rows",
    "nr-scale": "interfaces:nr_scale_rows",
}
"""By name, since pyts takes half a minute to import. A part gives `timing.Row`s, or cells under its own `HEADINGS`."""
CODING, CAPPED = ("coding", "codebooks", "beams"), ("accuracy", "transformer")


@dataclass(frozen=True)
class Options:
    """Time ours beside each peer, in turns, on the same inputs. The compilation cache is off."""

    parts: tyro.conf.Positional[tuple[Literal[tuple(PARTS)], ...]] = tuple(PARTS)[:-2]
    """scale and nr-scale run only if named: they need up to 30 GB of disk."""
    cap: float = 240
    """The seconds for which CRNet, and the transformer, are trained."""


def main(options: Options) -> None:
    """Each part gets a fresh process, so that none inherits another's allocator or compiled programs."""
    for part in options.parts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(time_part, part, options.cap).result()


def time_part(part: str, cap_seconds: float) -> None:
    keep_freed_memory(training=part not in CODING)  # as the commands do; it serves the peers too
    import jax
    import torch

    from chanlab_commands.terminal import say, show_table
    from chanlab_common.batches import workers

    jax.config.update("jax_enable_compilation_cache", False)
    torch.set_num_threads(workers())
    say(f"{part}: JAX {jax.__version__} on {jax.default_backend()}; PyTorch {torch.__version__}; {workers()} cores")
    rows = resolve_name(PARTS[part])(*[cap_seconds] * (part in CAPPED))
    if headings := getattr(resolve_name(PARTS[part].partition(":")[0]), "HEADINGS", None):
        return show_table([part, *headings], rows)
    cells = (
        [
            row.work,
            *(f"{1e3 * seconds:,.3f}" for seconds in (row.ours, row.peer)),
            f"{'> ' * row.lower_bound}{row.peer / row.ours:.2f}",
            f"{row.first:.2f}",
            row.remark,
        ]
        for row in rows
    )
    show_table([part, "Ours (ms)", "Peer (ms)", "Ratio", "First call (s)", ""], cells)


if __name__ == "__main__":
    main(tyro.cli(Options))
