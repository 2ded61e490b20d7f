import numpy as np
import pandas as pd
import pytest

from chanlab_commands.reproduce import main
from csifb.channel_files.writing import write_channels
from csifb.channels import Channels, Grid, Panel

GRID = Grid(Panel(8, 2, 2), 2, 13, 13)


def two_paths(random, times):
    """Two beams whose phases part by a quarter turn a snapshot, so that a stale precoder has an SGCS of a half."""
    time, port = np.arange(times)[:, None], np.arange(32)
    first = np.exp(2j * np.pi * np.outer(np.arange(8), port // 2) / 8)[:, None]
    response = first * (1 + (-1) ** port * 1j**time * np.exp(2j * np.pi * random.random((8, 1, 1))))
    return Channels(np.broadcast_to(response[:, :, None, :, None], (8, times, *GRID.shape)).astype(np.complex64), GRID)


def test_prediction_undoes_staleness_for_every_method(tmp_path, random):
    write_channels(tmp_path / "h.npz", two_paths(random, 12))
    methods = ["unquantised", "etype2", "doppler", "beams"]
    main(
        [
            "nr-time",
            "--quick",
            "--data",
            str(tmp_path / "h.npz"),
            "--out",
            str(tmp_path),
            "--bits",
            "111",
            "--methods",
            *methods,
        ]
    )
    rows = pd.read_csv(tmp_path / "nr-time.csv")
    whole = rows[rows["lost"] == 0]
    best = whole.pivot_table("sgcs", "method", "timing", "max")
    assert (best["predicted"] > 0.9).all() and best["stale"].dropna().between(0.43, 0.57).all()
    assert whole.loc[whole["method"] == "doppler", "bits"].iloc[0] == (4 + 11 + 8 + 64 + 4 + 4 + 7 * 15) / 2
    lossy = rows[(rows["method"] == "etype2") & (rows["timing"] == "fresh") & (rows["bits"] == 111)]
    assert lossy["lost"].tolist() == [0, 0.01, 0.1] and lossy["sgcs"].iloc[2] < lossy["sgcs"].iloc[0]
    assert whole["multi_user"].between(0, 1.01).all() and (tmp_path / "nr-time.png").exists()


@pytest.mark.parametrize(("arguments", "cause"), [((), "8 snapshots"), (("--methods", "pca"), "--methods")])
def test_what_has_no_time_is_refused(tmp_path, random, refused, arguments, cause):
    write_channels(tmp_path / "h.npz", two_paths(random, 2))
    assert cause in refused(main, "nr-time", "--data", tmp_path / "h.npz", "--out", tmp_path, *arguments)
