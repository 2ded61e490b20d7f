"""What `check-device` runs on each device: everything that computes on one, at a small size."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jax
import numpy as np

import csifb
import tsforecast
from chanlab_common.batches import no_progress
from csifb.beams.coder import coder_of, parse
from csifb.beams.store import load_prior
from csifb.beams.training import fit_site
from csifb.channels import Channels, Grid, Panel
from csifb.codec import Codec
from csifb.evaluation import score
from csifb.precoding import precoders_of, sgcs
from csifb.temporal.memory import memory_codec
from csifb.temporal.prediction import predict
from tsforecast.forecasters import FORECASTERS
from tsforecast.options import Task
from tsforecast.windows import Pool

GRID = Grid(Panel(8, 2, 2), 2, 26, 13)
PATHS, SNAPSHOTS, BITS, RANK = 8, 8, 207, 2


class Trials:
    """The data of the checks, and the kinds of check. Each of those gives one figure."""

    def __init__(self, samples: int, seed: int) -> None:
        self.samples, self.seed = samples, seed

    @cached_property
    def indoor(self) -> Channels:
        return csifb.simulate("indoor", 2 * self.samples, self.seed)

    @cached_property
    def moving(self) -> Channels:
        """Plane waves of falling power on a panel, each with its own Doppler shift."""
        random, shape = np.random.default_rng(self.seed), (2 * self.samples, PATHS)
        spans = (SNAPSHOTS, 0.05), (GRID.panel.columns, 0.4), (GRID.panel.rows, 0.1), (GRID.subcarriers, 0.1)
        turns = [np.exp(2j * np.pi * random.uniform(-most, most, (*shape, 1)) * np.arange(n)) for n, most in spans]
        gains = random.normal(size=(*shape, GRID.rx, 2, 2)) @ [1, 1j] * 0.7 ** np.arange(PATHS)[:, None, None]
        factors = (factor.astype(np.complex64) for factor in (gains, *turns))
        response = np.einsum("nkxp,nkt,nkc,nkr,nkf->ntxpcrf", *factors)
        return Channels(response.reshape(-1, SNAPSHOTS, *GRID.shape), GRID)

    @property
    def still(self) -> Channels:
        return self.moving[:, :1]

    @property
    def streams(self) -> Channels:
        return self.moving[: self.samples // SNAPSHOTS]

    @cached_property
    def logs(self) -> list[Any]:
        return tsforecast.simulate_logs(seed=self.seed, count=4)

    def _scores(self, channels: Channels, method: str, **options: Any) -> Any:
        """Fitted on one half, if the method learns, and scored on the other."""
        train, test = channels[: self.samples], channels[self.samples :]
        if csifb.METHODS[method].needs == "nothing":
            codec = csifb.load_codec(method, channels.grid, **options)
        else:
            codec = csifb.train(method, train, seed=self.seed, **options)
        return score(test, codec.decode(codec.encode(test)))

    def nmse_db(self, method: str, **options: Any) -> float:
        return self._scores(self.indoor, method, **options).nmse_db

    def sgcs(self, method: str, **options: Any) -> float:
        return self._scores(self.still, method, rank=RANK, **options).sgcs

    def beams(self, effort: float | None = None) -> float:
        """With memory, and with an `effort`, after fitting to the site."""
        train = self.still[self.samples :]
        prior = fit_site(train, load_prior(), self.seed, effort=effort) if effort else load_prior()
        codec = memory_codec(prior, GRID, BITS, RANK)
        return score(self.streams, codec.decode(codec.encode(self.streams))).sgcs

    def prediction(self) -> float:
        """Under `jit`, without which the predictor and the eigenvectors stay on the host."""
        return float(_predicted_sgcs(self.streams))

    def pretrained(self) -> float:
        return _rmse(tsforecast.load("pretrained").predict(self.logs))

    def forecaster(self, recipe: str, logs: int, **settings: Any) -> float:
        task = Task(recipe=recipe, seed=self.seed, **settings).filled()
        with TemporaryDirectory() as folder:
            return _rmse(FORECASTERS[recipe].run(Pool(self.logs[:logs]), task, Path(folder), no_progress).table)


@jax.jit
def _predicted_sgcs(channels: Channels) -> jax.Array:
    return sgcs(precoders_of(channels[:, -1]), precoders_of(predict(channels)[:, -2])).mean()


def _rmse(table: Any) -> float:
    return float(((table["forecast"] - table["actual"]) ** 2).mean() ** 0.5)


class Check(NamedTuple):
    work: Callable[[], float]
    figure: str
    tolerance: float
    """Training amplifies rounding, so its figures may differ by more than a fit's."""


def checks(trials: Trials) -> dict[str, Check]:
    def in_db(tolerance: float, method: str, **options: Any) -> Check:
        return Check(partial(trials.nmse_db, method, **options), "NMSE (dB)", tolerance)

    def in_sgcs(tolerance: float, method: str, **options: Any) -> Check:
        return Check(partial(trials.sgcs, method, **options), "SGCS", tolerance)

    def per_log(recipe: str, **settings: Any) -> Check:
        return Check(partial(trials.forecaster, recipe, 1, epochs=2, train_windows=256, **settings), "RMSE", 0.1)

    steps = trials.samples // 8
    return {
        "paths-reals": in_db(1.0, "paths", ratio="1/16"),
        "paths-bits": in_db(0.3, "paths", bits=256),
        "paths-panel": in_sgcs(0.002, "paths", bits=BITS),
        "pca": in_db(0.01, "pca", ratio="1/16"),
        **{name: in_db(0.3, name, ratio="1/4", tuning_samples=8) for name in ("lasso", "tval3", "bm3d-amp")},
        "prvnet": in_db(0.3, "prvnet", ratio="1/2", steps=4 * steps, learning_rate=3e-4, train_snr_db=None),
        "prvnet-panel": in_sgcs(0.01, "prvnet", bits=BITS, steps=steps),
        **{name: in_db(0.3, name, steps=steps) for name in ("csinet", "crnet")},
        "transformer": in_sgcs(0.01, "transformer", bits=BITS, steps=steps, batch_size=32),
        "etype2": in_sgcs(0.001, "etype2", combination=3),
        "beams": Check(trials.beams, "SGCS", 0.002),
        "beams-site": Check(partial(trials.beams, 0.03), "SGCS", 0.005),
        "prediction": Check(trials.prediction, "SGCS", 0.002),
        "forecast-pretrained": Check(trials.pretrained, "RMSE", 0.002),
        "forecast-default": Check(partial(trials.forecaster, "default", 4, epochs=2), "RMSE", 0.03),
        "forecast-paper": per_log("paper"),
        "forecast-lstm": per_log("lstm"),
    }


class Exchange(NamedTuple):
    """Reports in bits, which one device writes and the other must read alike."""

    write: Callable[[], np.ndarray]
    read: Callable[[np.ndarray], np.ndarray]
    """From reports to what they hold, with a row for each stream."""
    tolerance: float
    """As a share of the largest value. Symbols have none."""


def exchanges(trials: Trials) -> dict[str, Exchange]:
    def codec(method: str) -> Codec:
        return csifb.load_codec(method, GRID, bits=BITS, rank=RANK)

    def symbols(reports: np.ndarray) -> np.ndarray:
        coder, last = coder_of(load_prior(), GRID, BITS, RANK), None
        rows: list[np.ndarray] = []
        for time in range(reports.shape[1]):
            last = parse(coder, reports[:, time], last)
            rows += last
        return np.hstack(rows)

    def written(method: str) -> np.ndarray:
        return codec(method).encode(trials.streams)

    return {
        "beams": Exchange(partial(written, "beams"), symbols, 0),
        "paths-panel": Exchange(partial(written, "paths"), lambda reports: codec("paths").decode(reports).values, 1e-3),
    }
