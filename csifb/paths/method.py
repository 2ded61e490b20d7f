"""The path codec's entry in the registry."""

from dataclasses import replace

from chanlab_common.errors import require
from csifb.codec import Codec
from csifb.methods import Fitted, Job
from csifb.paths.codec import path_codec
from csifb.views import View, in_layers, on_grid, taking_arrays


def fit(job: Job) -> Fitted:
    grid = job.view.grid
    require(job.ratio or job.bits, "the path codec needs `ratio` or `bits`")
    require(not (job.ratio and job.bits), "give `ratio` or `bits`, not both")
    require(not job.rank, "the path codec rebuilds the channel, whose eigenvectors give every `rank`; score with one")
    unused = job.bits and job.taps and grid.domain == "frequency"
    require(not unused, "the path codec fits every tap of a response, so with `bits`, `taps` does not apply")

    def codec(size: int | None = None, bits: int | None = None) -> Codec:
        plain = replace(grid, mirrored=False)
        found = taking_arrays(path_codec(plain, size=size, bits=bits), plain)
        return on_grid(in_layers(found, 1), View(grid)) if grid.mirrored else found

    ready = codec(bits=job.bits) if job.bits else codec(job.size)
    return Fitted(ready, "none", 0, in_bits=lambda bits: codec(bits=bits))
