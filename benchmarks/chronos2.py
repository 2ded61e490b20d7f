"""The shipped forecaster beside Chronos-2, neither trained on the logs, at the same test points."""

import os
from collections.abc import Iterator

import numpy as np
import torch
from chronos import Chronos2Pipeline
from timing import Row, seconds_of

import tsforecast
from tsforecast.columns import TARGETS
from tsforecast.pooled_training import forecast_points
from tsforecast.windows import Pool, actual_values, split_in_time

DATA = os.environ.get("CHANLAB_TRACES", "ucc5g")
POINTS = int(os.environ.get("CHANLAB_POINTS", 300))
CONTEXT = 256


def rows() -> Iterator[Row]:
    """Seconds a forecast. Ours forecasts every row of the logs, as it must to reach these; the peer, these alone."""
    pool, model = Pool(tsforecast.read_logs(DATA).usable), tsforecast.load("pretrained")
    test = split_in_time(pool, "cqi", 1).test
    points = test.where(np.sort(np.random.default_rng(0).choice(len(test.end), POINTS, replace=False)))
    found = {}

    first = seconds_of(lambda: model.predict(pool.logs[0].take(np.s_[:32])))
    ours = seconds_of(lambda: found.update(ours=forecast_points(model, pool, points))) / len(pool.values)

    peer, contexts = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu"), []
    for log, end in zip(points.log, points.end, strict=True):
        past = {name: pool.logs[log].column(name)[: end + 1][-CONTEXT:] for name in TARGETS}
        contexts.append({"target": past.pop("cqi"), "past_covariates": past})
    peer.predict(contexts[:2], prediction_length=1)
    theirs = seconds_of(lambda: found.update(theirs=peer.predict(contexts, prediction_length=1, batch_size=80)))
    quantiles = torch.stack(found["theirs"])[:, 0, :, 0].numpy()
    levels = np.array(peer.quantiles)
    # Its own point forecast is the median. The mean of its quantile function is the better one for RMSE.
    mean = quantiles @ np.diff([0, *(levels[1:] + levels[:-1]) / 2, 1])

    actual, last = actual_values(pool, points, "cqi"), found["ours"].persistence
    forecasts = found["ours"].forecast, mean.clip(0, 15), quantiles[:, peer.quantiles.index(0.5)]
    ratios = [np.linalg.norm(actual - each) / np.linalg.norm(actual - last) for each in forecasts]
    remark = "RMSE over persistence's: {:.3f}, against {:.3f} (its mean) and {:.3f} (its median)".format(*ratios)
    yield Row(f"next CQI with no training, {POINTS:,} points", ours, theirs / POINTS, first, remark)
