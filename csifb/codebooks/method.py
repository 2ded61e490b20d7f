"""The codebooks' entries in the registry."""

from dataclasses import asdict

from chanlab_common.errors import require
from csifb.codebooks.etype2 import etype2_codec
from csifb.codebooks.type1 import type1_codec
from csifb.codec import Codec
from csifb.methods import Fitted, Job


def etype2(job: Job) -> Fitted:
    settings = asdict(job.options)
    return _fitted(etype2_codec(job.view.grid, rank=job.view.layers, **settings), job)._replace(settings=settings)


def type1(job: Job) -> Fitted:
    return _fitted(type1_codec(job.view.grid, job.view.layers), job)


def _fitted(codec: Codec, job: Job) -> Fitted:
    require(job.bits in (None, codec.bits), f"the standard gives this report {codec.bits} `bits`, not {job.bits}")
    return Fitted(codec, "none", 0, rank=job.rank)
