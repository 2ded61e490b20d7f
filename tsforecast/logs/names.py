"""What a column's name says: its quantity, its network and its unit."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from tsforecast.columns import NAMES, OTHER_CELLS, QUALIFIERS, RATE_UNITS, UNQUALIFIED

MAX_NAME_CHARACTERS = 80
UNITS = {unit for names in NAMES.values() for unit in names.units}
BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")

_QUALIFIERS = f"(?:{'|'.join(QUALIFIERS.values())})*"
_PATTERNS = [
    (quantity, rank, re.compile(f"({words})({pattern})({words})({'|'.join([*names.units, ''])})({words})"))
    for quantity, names in NAMES.items()
    for words in ["" if quantity in UNQUALIFIED else _QUALIFIERS]
    for rank, pattern in enumerate(names.patterns)
]


class Meaning(NamedTuple):
    quantity: str
    """A key of `columns.NAMES`."""
    rank: tuple[int, int]
    """Lower is the better name for that quantity."""
    network: str
    """5G or 4G if the name says so, and otherwise any."""
    unit: str


def plain_unit(text: str) -> str:
    """Without letter case or punctuation, but with bytes told from bits: "MB/s" is "mbytes", and "Mb/s" is "mbs"."""
    text = re.sub(r"B(?:/s|ps)(?![a-z])|(?i:bytes?(?:/s|ps|.per.sec(?:ond)?))", "bytes", text)
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).lower().replace("\u03bc", "u"))


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without letter case, punctuation or anything in brackets: "SS-RSRP (dBm)" is "ssrsrp"."""
    return plain_unit(BRACKETS.sub("", name))


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning | None:
    """What a column holds, or None if its name is unknown."""
    if len(name) > MAX_NAME_CHARACTERS or not re.search("[a-zA-Z]", name):
        return None
    plain = plain_unit(BRACKETS.sub(lambda found: found[1] if _tells(found[1]) else "", name))
    for quantity, rank, pattern in _PATTERNS:
        if found := pattern.fullmatch(plain):
            before, _, after, unit, last = found.groups()
            words = before + after + last
            network = next((network for network in ("4G", "5G") if re.search(QUALIFIERS[network], words)), "any")
            unit = unit or next((unit for known, unit in RATE_UNITS.items() if re.search(known, plain)), "")
            return Meaning(quantity, (rank, len(words)), network, unit)
    return None


def stated_unit(name: str, quantity: str) -> str:
    """The unit of a column that is known to hold this quantity, whatever its name; empty if it states none."""
    known = meaning(name)
    if known and known.quantity == quantity:
        return known.unit
    last_words = (plain_unit(word) for word in re.split(r"[\s_(\[]+", name)[:0:-1])
    return next((word for word in last_words if word in NAMES[quantity].units), "")


def _tells(bracketed: str) -> bool:
    plain = plain_unit(bracketed)
    return bool(plain in UNITS or re.fullmatch(_QUALIFIERS, plain) or re.search(OTHER_CELLS, bracketed.lower()))
