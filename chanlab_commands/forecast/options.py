"""The options of `forecast-cqi`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tsforecast.options import Task


@dataclass(frozen=True)
class Options:
    """Forecast CQI, throughput or any other column with a 90 % interval, and score it beside persistence."""

    task: Task
    data: str | None = None
    """A log, a folder or zip of logs, or ucc5g to download the paper's traces. By default, logs are simulated."""
    model: str | None = None
    """Forecast every row without training: with pretrained, the model that ships, or with a run folder's."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """Whose rows to keep. auto is 5G if the data has any, and otherwise all."""
    column: str | None = None
    """The target's column, if its name is unusual."""
    time_column: str | None = None
    """The time column, if its name is unusual; none ignores time."""
    ue_column: str | None = None
    """The column that tells phones apart, if its name is unusual; none says that there is one phone."""
    follow: bool = False
    """Forecast each row of --data as the file grows, or of standard input. The model is pretrained by default."""
    replay: bool = False
    """Choose a CQI index from each forecast, and compare what it earns with back-offs and an outer loop."""
    failure_rate: float = 0.05
    """The share of failures that --replay aims for."""
    cqi_table: Literal["64qam", "256qam"] = "64qam"
    """The spectral efficiencies of the CQI indices, for --replay."""
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out."""

    @property
    def reading(self) -> dict[str, Any]:
        """The options for a `Reading`."""
        return {name: getattr(self, name) for name in ("column", "time_column", "network", "ue_column")}
