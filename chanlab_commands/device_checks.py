"""The work that `check-device` does on each device."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import jax

from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.errors import require
from csifb.baselines import options as baseline_options
from csifb.baselines.training import train_baseline
from csifb.datasets import simulate
from csifb.evaluation import evaluate
from csifb.paths.codec import bit_codec, real_codec
from csifb.prvnet.options import Training
from csifb.prvnet.training import train_prvnet
from tsforecast.logs.simulated import simulate_logs
from tsforecast.options import Task
from tsforecast.pooled_training import forecast_points, train_pooled
from tsforecast.windows import Pool, actual_values, split_in_time


class Check(NamedTuple):
    work: Callable[[], float]
    tolerance: float
    """Training amplifies rounding, so its figures may differ by more than a fit's."""


def checks(samples: int, seed: int) -> dict[str, Check]:
    channels, key = simulate("indoor", 2 * samples, seed), jax.random.key(seed)
    train, held_out, pool = channels[:samples], channels[samples:], Pool(simulate_logs(seed)[:4])

    def prvnet() -> float:
        settings = Training(
            ratio="1/2", steps=samples // 2, batch_size=32, learning_rate=3e-4, train_snr_db=None, seed=seed
        )
        return train_prvnet(settings, train, held_out).histories["training"][-1]["score"]

    def csinet() -> float:
        return train_baseline(baseline_options.Training(steps=samples // 8, seed=seed), train, held_out)[1][-1]["score"]

    def forecaster() -> float:
        model, points = train_pooled(pool, Task(epochs=samples / 64, seed=seed)), split_in_time(pool, "cqi", 1).test
        errors = forecast_points(model, pool, points).forecast - actual_values(pool, points, "cqi")
        return float((errors**2).mean() ** 0.5)

    return {
        "paths, 128 reals: NMSE (dB)": Check(lambda: evaluate(real_codec(128), held_out, key)[0].nmse_db, 1.0),
        "paths, 256 bits: NMSE (dB)": Check(lambda: evaluate(bit_codec(256), held_out, key)[0].nmse_db, 0.3),
        "PRVNet training, 1/2: NMSE (dB)": Check(prvnet, 0.3),
        "CsiNet training, 1/4: NMSE (dB)": Check(csinet, 0.3),
        "forecaster training: RMSE": Check(forecaster, 0.03),
    }


class Measured(NamedTuple):
    figure: float
    first_seconds: float
    later_seconds: float
    tolerance: float


def measure(samples: int, seed: int) -> dict[str, Measured]:
    """Each check's figure on the default device, with the times of a first and a second run."""
    found, planned = {}, checks(samples, seed)
    with progress_bar(f"checking on {jax.default_backend()}") as progress:
        for name, check in planned.items():
            began = time.perf_counter()
            figure, between = check.work(), time.perf_counter()
            check.work()
            found[name] = Measured(figure, between - began, time.perf_counter() - between, check.tolerance)
            progress(len(found), len(planned))
    return found


def measure_on_cpu(samples: int, seed: int) -> dict[str, Measured]:
    """`measure` in a process of its own, since JAX chooses its devices once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(_on_cpu, samples, seed).result()


def _on_cpu(samples: int, seed: int) -> dict[str, Measured]:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return measure(samples, seed)


def compare_with_cpu(samples: int, seed: int) -> None:
    say(f"JAX {jax.__version__} on {jax.device_count()} x {jax.devices()[0].device_kind}")
    here, alone = measure(samples, seed), jax.default_backend() == "cpu" and jax.device_count() == 1
    report(here, here if alone else measure_on_cpu(samples, seed))
    say("There is only the CPU, so nothing was compared." if alone else "Every figure agrees with the CPU's.")


def report(here: dict[str, Measured], cpu: dict[str, Measured]) -> None:
    """Print both devices' figures, and raise if any differ."""
    rows = [
        [name, f"{ours.figure:.3f}", f"{theirs.figure:.3f}"]
        + [f"{seconds:.2f}" for seconds in (ours.first_seconds, ours.later_seconds, theirs.later_seconds)]
        for (name, ours), theirs in zip(here.items(), cpu.values(), strict=True)
    ]
    show_table(["Simulated data", "Device", "CPU", "First run (s)", "Second run (s)", "CPU's second run (s)"], rows)
    apart = [name for name, ours in here.items() if not abs(ours.figure - cpu[name].figure) <= ours.tolerance]
    require(not apart, f"the device and the CPU disagree on {'; '.join(apart)}")
