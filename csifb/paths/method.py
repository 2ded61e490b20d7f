"""The path codec's entry in the registry."""

from chanlab_common.errors import require
from csifb.methods import Fitted, Job
from csifb.paths.codec import path_codec


def fit(job: Job) -> Fitted:
    grid, rank = job.view.grid, job.view.rank
    require(job.ratio or job.bits, "the path codec needs `ratio` or `bits`")
    require(not (job.ratio and job.bits), "give `ratio` or `bits`, not both")
    unused = job.bits and job.taps and grid.domain == "frequency"
    require(not unused, "the path codec fits every tap of a response, so with `bits`, `taps` does not apply")
    ready = path_codec(grid, size=None if job.bits else job.size * job.view.layers, bits=job.bits, rank=rank)
    return Fitted(ready, "none", 0, in_bits=lambda bits: path_codec(grid, bits=bits, rank=rank), rank=rank)
