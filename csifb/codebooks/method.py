"""The codebooks' entries in the registry."""

from dataclasses import asdict
from functools import partial

import numpy as np

from chanlab_common.errors import require
from csifb.codebooks.etype2 import etype2_codec
from csifb.codebooks.etype2_layout import Layout, layout_of
from csifb.codebooks.etype2_report import read_reports
from csifb.codebooks.etype2_search import search_macs
from csifb.codebooks.type1 import type1_codec, type1_macs
from csifb.codec import Codec, over_rows
from csifb.methods import Explanation, Fitted, Job


def etype2(job: Job) -> Fitted:
    grid, settings = job.view.grid, asdict(job.options)
    fitted = _fitted(etype2_codec(grid, rank=job.view.layers, **settings), job)
    layout = layout_of(grid, rank=job.view.layers, **settings)
    return fitted._replace(
        settings=settings, encoder_macs=lambda bits: search_macs(layout), explain=partial(_explain, layout)
    )


def type1(job: Job) -> Fitted:
    grid, rank = job.view.grid, job.view.layers
    return _fitted(type1_codec(grid, rank), job)._replace(encoder_macs=lambda bits: type1_macs(grid, rank))


def _fitted(codec: Codec, job: Job) -> Fitted:
    fixed = f"the standard gives this report {codec.bits} bits, so leave out `bits`; Type II's follow its `combination`"
    require(job.bits in (None, codec.bits), fixed)
    return Fitted(codec, "none", 0, rank=job.rank)


def _explain(layout: Layout, reports: np.ndarray) -> Explanation:
    fields = over_rows(partial(read_reports, layout=layout), reports, 1)._asdict()
    sizes = (*layout.array, *layout.array.oversampling, layout.beams, layout.taps, layout.layer_coefficients)
    derived = dict(zip(("N1", "N2", "O1", "O2", "L", "M", "K0"), sizes, strict=True))
    return Explanation(derived, {name: each.astype(int) for name, each in fields.items() if name != "shift"})
