"""What `train-codec` does: the split, the training, and the table."""

import time
from typing import Any

from chanlab_commands.csi.options import SiteOptions
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.errors import InputError, require
from chanlab_common.storage.model_files import MODEL_FILE
from csifb.beams.codec import beams_codec
from csifb.beams.coder import MIN_BITS
from csifb.beams.prior import Prior
from csifb.beams.store import load_prior, prior_id, save_prior
from csifb.beams.training import MIN_SAMPLES, fit_site, site_precoders
from csifb.channel_files.reading import open_channels
from csifb.channels import Precoders
from csifb.codebooks.etype2 import etype2_codec
from csifb.codebooks.etype2_layout import layout_of
from csifb.codebooks.etype2_report import payload_bits
from csifb.codec import Codec
from csifb.precoding import precoders_of, sgcs

ROWS = ((1, 1, 62), (1, 3, 111), (1, 4, 168), (1, 6, 279), (2, 3, 207), (4, 4, 319))
"""The rank, Type II's combination, and the bits to use on a panel where that has no report."""
HELD_SNAPSHOTS = 512


def run(options: SiteOptions) -> None:
    began, shipped = time.monotonic(), load_prior()
    require(0 <= options.seed < 2**32, "`seed` must be zero or positive (and below 2^32)")
    start = shipped if options.start == "beams" else load_prior(options.start)
    file = open_channels(options.data, options.file_options())
    tenth, least = len(file) // 10, MIN_SAMPLES * 5 // 4
    require(len(file) >= least, f"training needs {least} channels or more, and {options.data} has {len(file)}")
    say(f"{options.data}: {file}")
    settings = settings_of(options)
    folder = options.out or default_folder(f"beams-{options.data.stem}", settings)
    with run_folder(folder, settings, [MODEL_FILE], options.overwrite) as work:
        first, second = len(file) - 2 * tenth, len(file) - tenth
        train = site_precoders(file, rows=range(first))
        validation = site_precoders(file, HELD_SNAPSHOTS, range(first, second))
        test = site_precoders(file, HELD_SNAPSHOTS, range(second, len(file)))
        require(len(test), "the last tenth of the channels, which is for testing, is all zero")
        with progress_bar("training") as progress:
            prior = fit_site(train, start, options.seed, progress, validation, options.effort)
        save_prior(work, prior)
        rows, wanted = [], [row for row in ROWS if row[0] <= test.shape[2]]
        with progress_bar("scoring") as progress:
            for row in wanted:
                rows.append(_row(test, shipped, prior, *row))
                progress(len(rows), len(wanted))
        facts = {"array": _found(prior, start), "model_id": prior_id(prior).hex(), "test_channels": len(test)}
        finish(work, facts | {"training_channels": len(train), "test": rows, "seconds": time.monotonic() - began})
    show_table(
        ["Rank", "Bits", "Type II", "Shipped prior", "This site"],
        [[f"{value:.3f}" if isinstance(value, float) else str(value or "") for value in row.values()] for row in rows],
    )
    say(f"SGCS, the mean over layers, on {len(test):,} test channels, with each snapshot coded alone.")
    say(f"Trained on {len(train):,} channels; {facts['array']}.")
    say(f"Model and metrics: {folder} ({time.monotonic() - began:.0f} s)")


def _row(test: Precoders, shipped: Prior, prior: Prior, rank: int, combination: int, bits: int) -> dict[str, Any]:
    truth, grid = precoders_of(test, rank), test.grid

    def score(codec: Codec) -> float:
        return float(sgcs(truth, codec.decode(codec.encode(truth))).mean())

    try:
        bits = max(MIN_BITS, int(payload_bits(layout_of(grid, combination, rank))))
        standard = score(etype2_codec(grid, combination, rank))
    except InputError:  # the standard has no such report for this panel
        standard = None
    ours = {name: score(beams_codec(each, grid, bits, rank)) for name, each in (("shipped", shipped), ("site", prior))}
    return {"rank": rank, "bits": bits, "etype2": standard, **ours}


def _found(prior: Prior, start: Prior) -> str:
    if prior is start:
        return "training did not beat the starting prior on the validation channels, so that is kept"
    if prior.site is None:
        return "the array is used as described"
    if prior.site.steered:
        return "each port's gain, phase and place were found from the data"
    return "the directions hardly move, so a learned basis takes the place of steered beams"
