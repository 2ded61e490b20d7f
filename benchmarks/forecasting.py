"""The paper's recipe over many logs, and one streaming forecast, beside pyts and PyTorch."""

import multiprocessing
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import jax
import numpy as np
import peers
import torch
from images import PYTS
from timing import Row, compare, copy_weights, jostled, seconds_of

from chanlab_common.batches import workers
from chanlab_common.memory import keep_freed_memory
from tsforecast import paper, streaming
from tsforecast.logs.log import make_rows
from tsforecast.logs.simulated import simulate_logs
from tsforecast.losses import QUANTILES
from tsforecast.networks.cnns import CNNS
from tsforecast.networks.residual import IMAGE_FEATURES
from tsforecast.options import Task
from tsforecast.paper.sweep import sweep
from tsforecast.pooled.examples import examples_at
from tsforecast.pooled.features import flat
from tsforecast.pooled.model import Design, Model, no_blend
from tsforecast.windows import WINDOW, Pool

EPOCHS = 20


def recipe_rows() -> Iterator[Row]:
    """Twelve simulated logs of different lengths: images, training and forecasts, with all compilation."""
    logs = [log.take(np.s_[:length]) for log, length in zip(simulate_logs(0), range(400, 1000, 50), strict=True)]
    task = Task(recipe="paper", transform="mtf", epochs=EPOCHS).filled()
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        table, _ = sweep(logs, task, Path(folder))
        ours = time.perf_counter() - began
    jobs = [(np.nan_to_num(log.column("cqi")), *(part.end for part in paper.split(log, task))) for log in logs]
    PYTS["mtf"].transform(jobs[0][0][None])
    began = time.perf_counter()
    errors = np.concatenate([_torch_log(*job) for job in jobs])
    in_turn = time.perf_counter() - began
    with ProcessPoolExecutor(workers(), multiprocessing.get_context("spawn"), _prepare_worker) as pool:
        list(pool.map(time.sleep, [3] * workers()))  # until every worker has started
        at_once = seconds_of(lambda: list(pool.map(_torch_log, *zip(*jobs[::-1], strict=True))))

    rmse = [np.sqrt(np.mean(each**2)) for each in (table["actual"] - table["forecast"], errors)]
    assert abs(rmse[0] / rmse[1] - 1) < 0.1, f"the two recipes differ: RMSE {rmse}"
    work, remark = f"{len(logs)} logs, {EPOCHS} epochs", f"RMSE {rmse[0]:.2f} against {rmse[1]:.2f}"
    yield Row(f"{work}; the peer takes logs in turn", ours, in_turn, ours, remark)
    yield Row(f"{work}; the peer has a process a core", ours, at_once, ours)


def _prepare_worker() -> None:
    keep_freed_memory()
    torch.set_num_threads(1)
    PYTS["mtf"].transform(np.arange(2.0 * WINDOW, dtype=np.float32).reshape(2, -1))  # numba compiles on the first call


def _torch_log(series: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The errors of one log's forecasts."""
    windows = np.lib.stride_tricks.sliding_window_view(series, WINDOW)
    pictures, varied = np.ones((len(windows), WINDOW, WINDOW), np.float32), np.ptp(windows, axis=1) > 0
    pictures[varied] = PYTS["mtf"].transform(windows[varied])
    images, (mean, deviation) = torch.tensor(pictures)[:, None], paper.past_moments(series)
    targets, levels = torch.tensor((series[train + 1] - mean[train]) / deviation[train]), torch.tensor(QUANTILES)
    network = peers.shallow_cnn().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), paper.LEARNING_RATE, weight_decay=paper.WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [round(share * EPOCHS) for share in paper.DROP_SHARES])
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(train)).split(32):
            error = targets[batch, None] - network(images[batch])
            optimizer.zero_grad()
            torch.maximum(levels * error, (levels - 1) * error).mean().backward()
            optimizer.step()
        schedule.step()
    with torch.inference_mode():
        median = network.eval()(images[test - (WINDOW - 1)]).median(dim=1).values.numpy()
    return series[test + 1] - (median * deviation[test] + mean[test])


def streaming_rows() -> Iterator[Row]:
    for cnn, twin in (("compact", peers.compact_cnn), ("shallow", peers.shallow_cnn)):
        yield _streaming_row(cnn, twin(1, IMAGE_FEATURES).eval())


def _streaming_row(cnn: str, twin: torch.nn.Module) -> Row:
    """The peer is spared the running statistics and the interval, which ours computes for every row."""
    design = Design(transforms=("gadf",), cnn=cnn)
    variables = jax.device_get(jostled(design.network.init(jax.random.key(0))))
    model, pool = jax.device_put(Model(variables, no_blend(1), design)), Pool(simulate_logs(0)[:1])
    inputs = examples_at(design, pool, [pool.usable_points("cqi", 1).where(np.s_[:1])]).inputs
    own = {"params": variables["params"][f"{type(CNNS[cnn](1)).__name__}_0"]}
    image = np.zeros((1, WINDOW, WINDOW, 1), np.float32)
    network = peers.Residual(copy_weights(CNNS[cnn](IMAGE_FEATURES), own, (image, False), twin), variables["params"])
    readings = pool.logs[0].column("cqi").tolist()
    window, known = deque(readings[:WINDOW], WINDOW), torch.tensor(np.asarray(flat(inputs)[0]))

    @torch.inference_mode()
    def theirs(rows: Iterator[float]) -> Any:
        picture = PYTS["gadf"].transform(np.array(window)[None])
        window.append(next(rows))
        return network(torch.tensor(picture[None], dtype=torch.float32), known).numpy()

    np.testing.assert_allclose(theirs(iter(readings)), design.network.apply(variables, inputs), atol=1e-3)
    state = streaming.init(model)

    def ours(rows: Iterator[float]) -> float:
        nonlocal state
        state, result = streaming.step(state, make_rows(cqi=next(rows), rsrp=-95, snr=12, elapsed=1.0))
        return float(result.forecast)

    return compare(f"one row, {cnn} CNN", partial(ours, cycle(readings)), partial(theirs, cycle(readings)))
