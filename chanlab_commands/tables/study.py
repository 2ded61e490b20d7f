"""What a table is asked for. Free of JAX, so that --help is quick."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from chanlab_common.errors import require
from csifb.options import FileOptions

NrScenario = Literal["uma", "umi", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"]
NR_SCENARIOS = get_args(NrScenario)


@dataclass(frozen=True, kw_only=True)
class Study(FileOptions):
    quick: bool = False
    """A few minutes a table, to see that it runs. The default budget takes up to about an hour."""
    long: bool = False
    """More channels and longer trainings, which want a GPU."""
    full: bool = False
    """The papers' budgets, which take days on a CPU. The time is printed first."""
    data: str | None = None
    """Your channels or logs, as train-prvnet and forecast-cqi take them. By default, both are simulated."""
    methods: tuple[str, ...] = ()
    """These methods alone. A .py file may define your own, and nr-feedback takes trained models' folders too."""
    scenarios: tuple[Literal["indoor", "outdoor", NrScenario], ...] = ()
    """For CSI tables: these scenarios alone."""
    ratios: tuple[str, ...] = ()
    """For CSI tables: these compression ratios. beta-annealing and link-noise take the first."""
    ranks: tuple[int, ...] = ()
    """For nr-feedback: these ranks (default 1 2 4)."""
    bits: tuple[int, ...] = ()
    """For rate-distortion and nr-feedback: these budgets. By default, those of Type II."""
    kept_taps: int | None = None
    """The file holds (antenna, subcarrier) responses; networks see a window of this many delay taps."""
    csinet_weights: str | None = None
    """For csi-methods: a folder of the authors' model_CsiNet_SCENARIO_dimM.h5, to score beside ours."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """For forecast tables: whose rows to keep."""
    column: str | None = None
    """For forecast tables: CQI's column, if its name is unusual."""
    times: bool = True
    """--no-times leaves out the columns of milliseconds, which mean nothing on a busy machine."""
    seed: int = 0

    @property
    def budget(self) -> str:
        return "quick" if self.quick else "long" if self.long else "full" if self.full else "default"

    @property
    def channels_caption(self) -> str:
        """The budget and the channels, for a title."""
        return f"{self.budget} budget, {Path(self.data).name if self.data else 'simulated channels'}"

    def file_options(self) -> FileOptions:
        responses = self.spatial_frequency or (self.kept_taps is not None and not self.axes)
        return replace(super().file_options(), spatial_frequency=responses)

    def check(self) -> None:
        require(self.quick + self.long + self.full <= 1, "give just one of --quick, --long and --full")
        require(0 <= self.seed < 2**31, f"--seed must be from 0 to 2^31 - 1, not {self.seed}")
