"""Figures quoted from Hussien, Nguyen and Cheriet's PRVNet paper, measured on the published data sets."""

from fractions import Fraction

PRVNET_NMSE_DB = {
    "indoor": {"1/4": -27.7, "1/16": -13.0, "1/32": -9.52, "1/64": -6.9},
    "outdoor": {"1/4": -13.9, "1/16": -6.1, "1/32": -4.23, "1/64": -2.53},
}
"""Table I, without link noise."""

PRVNET_LINK_NMSE_DB = {35.0: -27.7, 32.0: -26.56, 29.0: -25.81, 26.0: -25.6, 23.0: -24.95}
"""Table III, by SNR in dB: indoor at 1/4."""


def quoted_prvnet(scenario: str, ratio: str, snr_db: float | None) -> float | None:
    """The paper's NMSE in dB for this setting, if it gives one."""
    ratio = str(Fraction(ratio))
    if snr_db is None:
        return PRVNET_NMSE_DB[scenario].get(ratio)
    return PRVNET_LINK_NMSE_DB.get(snr_db) if (scenario, ratio) == ("indoor", "1/4") else None
