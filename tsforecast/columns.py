"""What logs call each quantity, and the units they give it in. Teach the reader new names here.

Names are regular expressions, best first, matched in lower case without punctuation. Any `QUALIFIERS` may stand
before or after one, and a unit after it: "5G PCell SS-RSRP [dBm]" is RSRP. Secondary cells, neighbours and the uplink
stay out because their words are no qualifiers. Legal ranges are in `logs/schema.py`.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tsforecast.logs.schema import STANDARD, THROUGHPUT

FIELDS = STANDARD.names
TARGETS = ("cqi", "snr", "rsrp", "rsrq", "rssi")
"""The radio indicators."""

Units = Mapping[str, Callable[[Any], Any]]
"""From a unit's plain name to the function that brings its values to the field's own unit."""


class Names(NamedTuple):
    patterns: tuple[str, ...]
    units: Units = MappingProxyType({})


def _times(**factors: float) -> Units:
    return {unit: lambda values, factor=factor: values * factor for unit, factor in factors.items()}


def _decibels(values: Any) -> Any:
    return 10 * np.log10(np.where(values > 0, values, np.nan))


RATIO = {**_times(db=1, dbm=1), "linear": _decibels}
POWER = {**_times(db=1, dbm=1), "mw": _decibels, "w": lambda watts: _decibels(watts) + 30}
SPEED = _times(kmh=1, kph=1, kmph=1, ms=3.6, mps=3.6, mph=1.609344)
SECONDS = _times(s=1, sec=1, secs=1, seconds=1, ms=1e-3, msec=1e-3, millis=1e-3, milliseconds=1e-3, min=60, minutes=60)
SECONDS = {**SECONDS, **_times(us=1e-6, usec=1e-6, micros=1e-6, microseconds=1e-6, ns=1e-9, nanos=1e-9)}
RATE = _times(
    **{
        prefix + unit: kilobits * bits
        for prefix, kilobits in {"": 1e-3, "k": 1.0, "m": 1e3, "g": 1e6}.items()
        for unit, bits in {"bps": 1, "bs": 1, "bit": 1, "bits": 1, "bitss": 1, "bitsec": 1, "bytes": 8}.items()
    }
)

_RATE = "(?:throughput|tput|thpt|thp|thr|goodput|bitrate|brate|datarate)"
_DOWN, _UP = "(?:dl|down|downlink|download)", "(?:ul|up|uplink|upload)"
NAMES = {
    "cqi": Names(("cqi", "channelqualityindicator", "csicqi")),
    "snr": Names(("snr", "sinr", "rssnr", "rssinr", "cinr", "csisi?nr"), RATIO),
    "rsrp": Names(("rsrp", "level", "csirsrp"), POWER),
    "rsrq": Names(("rsrq", "qual", "csirsrq"), RATIO),
    "rssi": Names(("rssi",), POWER),
    "neighbour_rsrp": Names(("nrxrsrp", "nrxlev1", "neighbou?r1?rsrp"), POWER),
    "neighbour_rsrq": Names(("nrxrsrq", "nqual1", "neighbou?r1?rsrq"), RATIO),
    "downlink": Names(
        (
            f"{_DOWN}(?:{_RATE}|rate|speed)",
            f"(?:tx|drbue)?(?:{_RATE}|rate|speed){_DOWN}",
            _RATE,
            _DOWN,
            "rx(?=[kmg]?bps)",
        ),
        RATE,
    ),
    "uplink": Names((f"{_UP}(?:{_RATE}|rate|speed)", f"(?:rx|drbue)?(?:{_RATE}|rate|speed){_UP}", _UP), RATE),
    "speed": Names(("(?:gps|moving)?speed", "velocity"), SPEED),
    "cell": Names(("cellid(?:entity)?", "[ne]ci|cid|n?e?cgi|towerid|cell", "pci|physicalcellid", "psc")),
    "time": Names(
        (
            "(?:utc|unix|epoch|local)?(?:timestamp|datetime)(?:utc|local)?",
            "(?:utc|unix|epoch|local|sim|log|elapsed|relative)?time(?:utc|local)?",
            "epoch|ts|t|utc|seconds|elapsed(?=.)|timesincestart|(?:created|recorded|measured)at",
        ),
        SECONDS,
    ),
    "date": Names(("date",)),
    "network": Names(("networktech(?:nology)?", "networkmode", "networktype", "rat", "tech(?:nology)?", "network")),
    "phone": Names(
        (
            "imsi|supi",
            "imei|msisdn",
            "(?:ran|amf|gnb|du|cu)?(?:ue|user|phone|device|terminal|subscriber)(?:id|idx|index|no|number|name)?",
            "(?:ue|c)?rnti",
            "series(?:id)?",
        )
    ),
}
"""A column is the first of these that it fits. The last four are no readings, and take no qualifiers."""
UNQUALIFIED = ("time", "date", "network", "phone")
RATE_UNITS = {"[du]lbitrate|^(?:down|up)link$": "kbps", "brate": "bps", "drbuethp": "kbps"}
"""The units that the tools which use these names leave unsaid. Any other rate with no unit is taken in Mbit/s."""

QUALIFIERS = {
    "5G": "nr|5g|ssb?|pscell",
    "4G": "lte|4g|anchor",
    "any": "pcell|pcc|primary|serving|cell|dl|downlink|wideband|wb|mac|phy|pdcp|pdsch|rlc|app|rf|kpi|ue|avg|average|"
    "cw0|cc0|mean|total|reported|index|value",
}
OTHER_CELLS = r"scell|scc|secondary|neighb|\bul\b|uplink"
"""Words that stay in a name even between brackets, as `QUALIFIERS` and units do."""

NETWORKS = {
    "5G": r"(?<![\d.])5G|(?<![A-Z])NR|EN-?DC|^N?SA$|^20$",
    "4G": r"^4(?:\.5)?G|LTE|E-?UTRA|^13$",
    "older": r"^[23](?:\.\d+)?G|GSM|GPRS|EDGE|UMTS|HS[DU]?PA|CDMA|EVDO",
}
"""A row's network is the first that its cell fits. 20 and 13 are Android's numbers."""
NOT_ON_OLDER_NETWORKS = ("rsrp", "rsrq", "neighbour_rsrp", "neighbour_rsrq")
"""On 2G and 3G rows, these columns hold other quantities, such as RSCP."""

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "unavailable", "not available")
UNAVAILABLE = (2**31 - 1, -(2**31), 2**63 - 1)
"""What Android writes in place of a reading."""
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
ZONES |= {"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
"""Hours east of UTC. Only the difference between two zones in one log is used, so CST may also be China's."""


def field_name(name: str) -> str:
    """What a schema calls a target or an input: standard names in lower case, and others as they are."""
    return name.lower() if name.lower() in (*FIELDS, THROUGHPUT.name) else name
