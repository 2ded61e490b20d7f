"""Figures quoted from Hussien, Nguyen and Cheriet's PRVNet paper, measured on the published data sets."""

from fractions import Fraction

RATIOS = ("1/4", "1/16", "1/32", "1/64")
NMSE_DB = {
    "lasso": {"indoor": (-7.59, -2.72, -1.03, -0.14), "outdoor": (-5.08, -1.01, -0.24, -0.06)},
    "bm3d-amp": {"indoor": (-4.33, 0.26, 24.72, 0.22), "outdoor": (-1.33, 0.55, 22.66, 25.45)},
    "tval3": {"indoor": (-14.87, -2.61, -0.27, 0.63), "outdoor": (-6.90, -0.43, 0.46, 0.76)},
    "csinet": {"indoor": (-17.36, -8.65, -6.24, -5.84), "outdoor": (-8.75, -4.51, -2.81, -1.93)},
    "crnet": {"indoor": (-26.99, -11.35, -8.93, -6.49), "outdoor": (-12.71, -5.44, -3.51, -2.22)},
    "prvnet": {"indoor": (-27.7, -13.0, -9.52, -6.9), "outdoor": (-13.9, -6.1, -4.23, -2.53)},
}
"""Table I, at the `RATIOS`, without link noise."""

ANNEALING_NMSE_DB = {"no annealing": -25.83, "annealed to 1": -26.32, "annealed to 0.3": -27.7}
"""Table II: indoor at 1/4."""

LINK_SNRS_DB = (35.0, 32.0, 29.0, 26.0, 23.0)
LINK_NMSE_DB = (-27.7, -26.56, -25.81, -25.6, -24.95)
"""Table III: PRVNet, indoor at 1/4."""


def quoted_nmse_db(method: str, scenario: str, ratio: str, snr_db: float | None = None) -> float | None:
    """The paper's NMSE in dB for this setting, if it gives one."""
    ratio = str(Fraction(ratio))
    if snr_db is None:
        return dict(zip(RATIOS, NMSE_DB.get(method, {}).get(scenario, ()), strict=False)).get(ratio)
    by_snr = dict(zip(LINK_SNRS_DB, LINK_NMSE_DB, strict=True))
    return by_snr.get(snr_db) if (method, scenario, ratio) == ("prvnet", "indoor", "1/4") else None
