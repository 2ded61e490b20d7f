"""Any codec behind the predictor."""

from dataclasses import replace
from functools import partial

from chanlab_common.errors import require
from csifb.channels import Channels
from csifb.codec import Codec, chained


def reporting_ahead(codec: Codec, ahead: int) -> Codec:
    """The codec whose report t is made from snapshots up to t, and stands for snapshot t + ahead."""
    require(ahead >= 0, f"`ahead` must be zero or positive, not {ahead}")
    return replace(codec, encode=chained(partial(_predicted, ahead=ahead), codec.encode)) if ahead else codec


def _predicted(channels: Channels, ahead: int) -> Channels:
    from csifb.temporal.prediction import predict

    return predict(channels, ahead)
