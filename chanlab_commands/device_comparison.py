"""Running the checks on the default device and on the CPU, and comparing the two."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from chanlab_commands.device_checks import Trials, checks, exchanges
from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.errors import require


class Plan(NamedTuple):
    samples: int
    seed: int
    only: tuple[str, ...] = ()


class Measured(NamedTuple):
    figure: float
    first_seconds: float
    later_seconds: float


Written = dict[str, tuple[np.ndarray, np.ndarray]]
"""For each exchange, one device's reports, and what it reads in them itself."""


def compare_with_cpu(plan: Plan) -> None:
    """Print both devices' figures, and raise if any differ."""
    known = checks(Trials(*plan[:2]))
    require(set(plan.only) <= set(known), f"`only` takes {', '.join(known)}")
    say(f"JAX {jax.__version__} on {jax.device_count()} x {jax.devices()[0].device_kind}")
    here, written = measure(plan)
    if jax.default_backend() == "cpu" and jax.device_count() == 1:
        report(plan, here, here)
        say("There is only the CPU, so nothing was compared.")
        return
    # JAX chooses its devices once in a process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use_cpu) as worker:
        cpu, written_on_cpu = worker.submit(measure, plan).result()
        wrong_on_cpu = worker.submit(misread, plan, written).result()
    apart, wrong = report(plan, here, cpu), misread(plan, written_on_cpu)
    for name, (reports, _) in written.items():
        counts = f"the device misread {wrong[name]} of the CPU's, and the CPU {wrong_on_cpu[name]} of the device's"
        say(f"{name}: of {len(reports)} streams of reports each way, {counts}.")
    apart += [f"the reports of {name}" for name in written if wrong[name] or wrong_on_cpu[name]]
    require(not apart, f"the device and the CPU disagree on {', '.join(apart)}")
    say("Every figure agrees with the CPU's.")


def measure(plan: Plan) -> tuple[dict[str, Measured], Written]:
    """Each check's figure on the default device, with the times of a first and a second run; and its reports."""
    trials, found, written = Trials(*plan[:2]), {}, {}
    planned = {name: check for name, check in checks(trials).items() if name in plan.only or not plan.only}
    with progress_bar(f"checking on {jax.default_backend()}") as progress:
        for name, check in planned.items():
            began = time.perf_counter()
            figure, between = check.work(), time.perf_counter()
            check.work()
            found[name] = Measured(float(figure), between - began, time.perf_counter() - between)
            if exchange := exchanges(trials).get(name):
                written[name] = (reports := exchange.write()), exchange.read(reports)
            progress(len(found), len(planned))
    return found, written


def misread(plan: Plan, written: Written) -> dict[str, int]:
    """For each exchange, the streams in which the default device reads other values than their writer did."""
    counts = {}
    for name, (reports, expected) in written.items():
        exchange = exchanges(Trials(*plan[:2]))[name]
        alike = np.abs(exchange.read(reports) - expected) <= exchange.tolerance * np.abs(expected).max()
        counts[name] = int(np.sum(~alike.reshape(len(reports), -1).all(axis=1)))
    return counts


def report(plan: Plan, here: dict[str, Measured], cpu: dict[str, Measured]) -> list[str]:
    """Print both devices' figures, and name those that differ."""
    known = checks(Trials(*plan[:2]))
    rows = [
        [name, known[name].figure, f"{ours.figure:.4f}", f"{cpu[name].figure:.4f}"]
        + [f"{seconds:.2f}" for seconds in (ours.first_seconds, ours.later_seconds, cpu[name].later_seconds)]
        for name, ours in here.items()
    ]
    show_table(["Check", "Figure", "Device", "CPU", "First run (s)", "Second run (s)", "CPU's second run (s)"], rows)
    return [name for name, ours in here.items() if not abs(ours.figure - cpu[name].figure) <= known[name].tolerance]


def _use_cpu() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
