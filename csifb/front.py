"""The front door: what `import csifb` offers. Each function is a few calls to the modules below it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from chanlab_common.errors import require
from csifb import datasets, evaluation
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.channels.arrays import with_grid
from csifb.codec import Codec
from csifb.cost2100 import SCENARIOS
from csifb.methods import Job, Stages, find_method, no_stages, source_of
from csifb.temporal.ahead import reporting_ahead

if TYPE_CHECKING:
    import pandas as pd


def simulate(scenario: str, samples: int, seed: int = 0, **options: Any) -> Channels:
    """Simulated channels with their grid.

    "indoor" and "outdoor" are the COST 2100 benchmark's, with the options of `csifb.datasets.simulate`. "uma", "umi"
    and "cdl-a" to "cdl-e" are TR 38.901's, with those of `csifb.channels.tr38901.simulate_nr`; they need Sionna.
    """
    if scenario in SCENARIOS:
        values = datasets.simulate(scenario, samples, seed, **options)
        return Channels(values, Grid.angle_delay(values.shape[1], values.shape[2], options.get("tones")))
    from csifb.channels import tr38901

    known = ", ".join([*SCENARIOS, *tr38901.SCENARIOS])
    require(scenario in tr38901.SCENARIOS, f"unknown scenario {scenario!r}; choose from {known}")
    if isinstance(options.get("panel"), str):
        options["panel"] = Panel.parse(options["panel"])
    return tr38901.simulate_nr(scenario, samples, seed, **options)


def load_codec(
    model: str | Path,
    grid: Grid | None = None,
    *,
    ratio: str | None = None,
    bits: int | None = None,
    rank: int | None = None,
    taps: int | None = None,
    ahead: int = 0,
    **options: Any,
) -> Codec:
    """The codec of a method that needs no training, by name, or of a run folder, for channels on this grid.

    Reports are `ratio` of the channel's real numbers, or `bits` bits. With a `rank`, they hold that many layers of
    precoders. With `ahead`, report t stands for snapshot t + ahead. A trained model has a grid of its own.
    """
    source = source_of(model)
    grid = grid or source.grid
    require(grid, f"{model} needs the channels' grid")
    job = Job(ratio=ratio, options=options, bits=bits, rank=rank, taps=taps, grid=grid)
    return reporting_ahead(source.open(job).codec, ahead)


def train(
    method: str,
    channels: Any,
    validation: Any = None,
    *,
    ratio: str | None = None,
    bits: int | None = None,
    rank: int | None = None,
    taps: int | None = None,
    seed: int = 0,
    out: Path | str | None = None,
    stages: Stages = no_stages,
    **options: Any,
) -> Codec:
    """Fit a method of `csifb.METHODS`, or the one in a `.py` file. `options` are the fields of its `Method.options`.

    Without `validation` channels, the last tenth serves. With `out`, the model is saved there for `load_codec`.
    """
    from chanlab_common.storage.model_files import MODEL_FILE

    channels, found = with_grid(channels), find_method(method)
    if out is not None:
        require(found.load, f"{found.name} is quick to fit again, and has no file")
        require(not Path(out, MODEL_FILE).exists(), f"{out} holds a model already; choose another `out`")
    if validation is None:
        require(len(channels) >= datasets.MIN_SAMPLES, f"training needs {datasets.MIN_SAMPLES} channels or more")
        channels, validation = channels[: -(len(channels) // 10)], channels[-(len(channels) // 10) :]
    train, validation = (datasets.without_zeros(with_grid(part, channels.grid)) for part in (channels, validation))
    fitted = found(Job(train, validation, ratio, seed, options, None, bits, rank, taps, stages=stages))
    if out is not None and fitted.save:
        fitted.save(Path(out))
    return fitted.codec


def evaluate(
    codec: Codec,
    channels: Channels | Precoders | np.ndarray,
    snrs_db: Any = (None,),
    *,
    ahead: int = 0,
    seed: int = 0,
) -> "pd.DataFrame":
    """A codec's scores on these channels, with 95 % confidence intervals: a row for each SNR of an analogue link.

    None is a link without noise. Figures that the codec cannot have, such as a precoder's NMSE, are left out.
    """
    import pandas as pd

    snrs_db = list(snrs_db) if np.ndim(snrs_db) else [snrs_db]
    scores = evaluation.evaluate(codec, channels, jax.random.key(seed), snrs_db, precoding=True, ahead=ahead)
    rows = [{"snr_db": snr, "bits": codec.bits, **each.as_row()} for snr, each in zip(snrs_db, scores, strict=True)]
    return pd.DataFrame(rows).dropna(axis=1, how="all")
