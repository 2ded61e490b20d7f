"""What every command does round its work: parsing, the compilation cache, one-line errors."""

import dataclasses
import gc
import os
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, NoReturn, get_type_hints

import platformdirs
import tyro

from chanlab_common.errors import InputError

CLUSTER = "JAX_COORDINATOR_ADDRESS"


def run_command(
    options: Any,
    action: Callable[[Any], object],
    arguments: list[str] | None = None,
    distributed: bool = False,
    training: bool = True,
) -> None:
    """Parse the command line into the dataclass `options`, and call `action` with the result.

    An error becomes one line, in which each backticked name of an option becomes its flag. A `distributed` command
    joins the cluster that the environment names, if it names one. For `training`, see `keep_freed_memory`.
    """
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("chanlab") / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache on a full disk only costs time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    gc.set_threshold(100_000)  # imports and tracing make many objects and little garbage
    in_cluster, parsed = distributed and CLUSTER in os.environ, None
    try:
        parsed = tyro.cli(options, args=arguments, config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff))
        from chanlab_common.memory import keep_freed_memory

        keep_freed_memory(training)
        _act_in_cluster(action, parsed) if in_cluster else action(parsed)
    except (InputError, OSError, MemoryError) as error:
        _fail(with_flags(str(error), parsed) or "out of memory", 1, in_cluster)
    except KeyboardInterrupt:
        _fail("interrupted; run the same command again to go on", 130, in_cluster)


def with_flags(message: str, options: Any) -> str:
    """The message with --learning-rate for `learning_rate`, and so on for each field of these parsed options."""
    flags = _flags(options)
    return re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), message)


def _flags(options: Any) -> dict[str, str]:
    if not dataclasses.is_dataclass(options):
        return {}
    flags: dict[str, str] = {}
    hints = get_type_hints(type(options), include_extras=True)
    for field in dataclasses.fields(options):
        name, marks = field.name, getattr(hints[field.name], "__metadata__", ())
        typed = next((mark.name for mark in marks if getattr(mark, "name", None)), name).replace("_", "-")
        flag = typed.upper() if tyro.conf.Positional in marks else f"--{'no-' * (field.default is True)}{typed}"
        flags |= _flags(getattr(options, name)) or {name: flag}
    return flags


def _act_in_cluster(action: Callable[[Any], object], parsed: Any) -> None:
    from chanlab_common.devices import join_cluster, on_first_process

    join_cluster()
    with redirect_stdout(sys.stdout if on_first_process() else None):
        action(parsed)


def _fail(message: str, status: int, in_cluster: bool) -> NoReturn:
    print("error:", " ".join(message.split()), file=sys.stderr, flush=True)
    if in_cluster:
        os._exit(status)  # an ordinary exit would wait for processes that are waiting for this one
    sys.exit(status)
