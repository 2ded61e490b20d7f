"""What a log can hold: each quantity's names, legal range and usual size. Teach the reader new names here."""

from typing import NamedTuple


class Column(NamedTuple):
    """`names` are in lower case without punctuation, best first. A value outside `low`..`high` is missing."""

    names: tuple[str, ...]
    unit: str
    low: float
    high: float
    centre: float = 0.0
    spread: float = 1.0
    whole: bool = False
    """Whole numbers, so 1,234 and 1.234 hold a thousands separator."""


COLUMNS = {
    "cqi": Column(("cqi", "dlcqi", "macdlcqi", "widebandcqi", "wbcqi", "ltecqi", "nrcqi"), "", 0, 15, 10, 3),
    "snr": Column(("snr", "sinr", "sssinr", "rssnr", "dlsinr", "dlsnr", "ltesnr", "nrsinr"), "dB", -30, 60, 8, 8),
    "rsrp": Column(("rsrp", "ssrsrp", "dlrsrp", "ltersrp", "nrrsrp", "level"), "dBm", -156, -31, -92, 10),
    "rsrq": Column(("rsrq", "ssrsrq", "dlrsrq", "ltersrq", "nrrsrq", "qual"), "dB", -43, 20, -12, 3),
    "rssi": Column(("rssi", "lterssi", "dlrssi"), "dBm", -130, -10, -80, 12),
    "neighbour_rsrp": Column(("nrxrsrp", "nrxlev1"), "dBm", -156, -31, -92, 10),
    "neighbour_rsrq": Column(("nrxrsrq", "nqual1"), "dB", -43, 20, -12, 3),
    "speed": Column(("speed",), "km/h", 0, 600),
    "downlink": Column(("dlbitrate",), "kbit/s", 0, 2e7, whole=True),
    "uplink": Column(("ulbitrate",), "kbit/s", 0, 2e7, whole=True),
    "cell": Column(("cellid", "pci", "psc"), "", 0, 2**24, whole=True),
}
TARGETS = ("cqi", "snr", "rsrp", "rsrq", "rssi")
FIELDS = (*COLUMNS, "elapsed")
"""The entries of a row. "elapsed" is the seconds since the row before."""

TIME_NAMES = ("timestamp", "datetime", "time", "timestampms", "timems", "epoch", "ts", "date")
NETWORK_NAMES = ("networktech", "networkmode", "networktype", "rat", "technology", "network")
NETWORKS = {"5G": r"^(?:5G|NR)", "4G": r"^(?:4G|LTE)"}
MISSING_MARKS = ("-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "unavailable")


def field_name(name: str) -> str:
    """What a schema calls a target or an input: standard names in lower case, and others as they are."""
    return name.lower() if name.lower() in (*FIELDS, "throughput") else name
