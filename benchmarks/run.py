"""Time ours beside each peer: `python benchmarks/run.py`. It needs the `benchmarks` extra and idle cores."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal

import tyro

from chanlab_common.memory import keep_freed_memory

Part = Literal["images", "accuracy", "steps", "recipe", "coding", "streaming", "commands", "scale"]
BESIDE_PEERS = {
    "images": "images:rows",
    "accuracy": "feedback:accuracy_rows",
    "steps": "training_steps:rows",
    "recipe": "forecasting:recipe_rows",
    "coding": "feedback:coding_rows",
    "streaming": "forecasting:streaming_rows",
}
"""By name, since pyts takes half a minute to import."""


@dataclass(frozen=True)
class Options:
    """Time ours beside each peer, in turns, on the same inputs. The compilation cache is off."""

    parts: tyro.conf.Positional[tuple[Part, ...]] = (
        "images",
        "accuracy",
        "steps",
        "recipe",
        "coding",
        "streaming",
        "commands",
    )
    """scale runs only if named: it needs 30 GB of disk."""
    cap: float = 240
    """The seconds that CRNet gets to reach -20 dB."""


def main(options: Options) -> None:
    """Each part gets a fresh process, so that none inherits another's allocator or compiled programs."""
    for part in options.parts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(time_part, part, options.cap).result()


def time_part(part: Part, cap_seconds: float) -> None:
    keep_freed_memory(training=part != "coding")  # as the commands do; it serves the peers too
    import interfaces
    import jax
    import torch

    from chanlab_commands.terminal import say, show_table
    from chanlab_common.batches import workers

    jax.config.update("jax_enable_compilation_cache", False)
    torch.set_num_threads(workers())
    say(f"{part}: JAX {jax.__version__} on {jax.default_backend()}; PyTorch {torch.__version__}; {workers()} cores")
    if part == "commands":
        show_table([part, "First run (s)", "Second (s)", "GB"], interfaces.rows(interfaces.COMMANDS, 2))
    elif part == "scale":
        show_table([part, "Seconds", "GB"], interfaces.rows(interfaces.SCALE, 1))
    else:
        cells = (
            [
                row.work,
                *(f"{1e3 * seconds:,.3f}" for seconds in (row.ours, row.peer)),
                f"{'> ' * row.lower_bound}{row.peer / row.ours:.2f}",
                f"{row.first:.2f}",
                row.remark,
            ]
            for row in resolve_name(BESIDE_PEERS[part])(*[cap_seconds] * (part == "accuracy"))
        )
        show_table([part, "Ours (ms)", "Peer (ms)", "Ratio", "First call (s)", ""], cells)


if __name__ == "__main__":
    main(tyro.cli(Options))
