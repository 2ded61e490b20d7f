"""What a table is asked for. Free of JAX, so that --help is quick."""

from dataclasses import dataclass
from typing import Literal

from chanlab_common.errors import require


@dataclass(frozen=True, kw_only=True)
class Study:
    quick: bool = False
    """A few minutes a table, to see that it runs. The default budget takes up to half an hour."""
    full: bool = False
    """The papers' budgets, which take days on a CPU. The time is printed first."""
    data: str | None = None
    """Your channels or logs, as train-prvnet and forecast-cqi take them. By default, both are simulated."""
    methods: tuple[str, ...] = ()
    """For csi-methods and forecast-baselines: these methods alone. A .py file may define your own."""
    scenarios: tuple[Literal["indoor", "outdoor"], ...] = ()
    """For CSI tables: these scenarios alone."""
    ratios: tuple[str, ...] = ()
    """For CSI tables: these compression ratios. beta-annealing and link-noise take the first."""
    antennas: int | None = None
    """Antennas to simulate (default 32), or in each row of a flat file."""
    kept_taps: int | None = None
    """The file holds (antenna, subcarrier) responses; keep this many delay taps."""
    tones: int | None = None
    """The subcarriers behind the delay axis, for the path codec: by default 257, or with --kept-taps, the file's."""
    csinet_weights: str | None = None
    """For csi-methods: a folder of the authors' model_CsiNet_SCENARIO_dimM.h5, to score beside ours."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """For forecast tables: whose rows to keep."""
    column: str | None = None
    """For forecast tables: CQI's column, if its name is unusual."""
    seed: int = 0

    @property
    def budget(self) -> str:
        return "quick" if self.quick else "full" if self.full else "default"

    def check(self) -> None:
        require(not (self.quick and self.full), "give --quick or --full, not both")
        require(0 <= self.seed < 2**31, f"--seed must be from 0 to 2^31 - 1, not {self.seed}")
