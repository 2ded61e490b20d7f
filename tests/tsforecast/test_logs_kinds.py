"""Whole kinds of file that a reader could misread in silence. Each is made here, so its right reading is known."""

import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from chanlab_common.errors import InputError
from tsforecast.logs.log import make_rows
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import implied_target, read_logs
from tsforecast.logs.summary import summarise, summary_lines

START = pd.Timestamp("2025-02-01 23:59:00")


def drive(rows=120, seed=0, level=8, step=1.0):
    """One phone's log, across midnight."""
    random = np.random.default_rng(seed)
    walk = pd.Series(random.normal(size=rows)).ewm(span=8).mean().to_numpy()
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.arange(rows) * step, unit="s"),
            "cqi": np.clip(np.round(level + 3 * walk), 0, 15).astype(int),
            "rsrp": np.round(-120 + 3 * level + 8 * walk).astype(int),
        }
    )


def phones(count=3, rows=80):
    logs = [drive(rows, seed, level=3 + 4 * seed % 11).assign(ue=seed + 1) for seed in range(count)]
    return pd.concat(logs).sort_values("time", kind="stable").reset_index(drop=True)


@pytest.fixture
def read(tmp_path):
    def saved(content, **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "a.csv").write_text(text)
        return read_logs(tmp_path / "a.csv", Reading(**options))

    return saved


def assert_is(log, frame, timed=True):
    np.testing.assert_array_equal(log.column("cqi"), frame["cqi"])
    if timed:
        np.testing.assert_allclose(log.column("elapsed")[1:], frame["time"].diff().dt.total_seconds()[1:], atol=1e-4)


@pytest.mark.parametrize("name", ["rnti", "UE", "ue_id", "IMSI", "C-RNTI", "Device ID", "ueIndex"])
def test_phones_are_found_by_name(read, name):
    frame = phones()
    logs = read(frame.sample(frac=1, random_state=0).rename(columns={"ue": name})).usable
    assert sorted(log.series for log in logs) == ["1", "2", "3"]
    for log in logs:
        assert_is(log, frame[frame["ue"] == int(log.series)])


def test_the_column_that_tells_phones_apart_is_chosen(read):
    frame = phones()
    ue = frame.pop("ue")
    late = frame["time"] > frame["time"].median()

    def series(**columns):
        return [log.series for log in read(frame.assign(**columns)).usable]

    assert series(IMSI=0, RNTI=ue) == ["1", "2", "3"]
    assert series(IMSI=ue, RNTI=ue + 10 * late) == ["1", "2", "3"]
    assert series(device="modem", RNTI=ue) == ["modem/1", "modem/2", "modem/3"]
    assert series(RNTI=ue % 2, cellId=ue // 2) == ["1/0", "0/1", "1/1"]
    assert len(read(frame.assign(who=ue), ue_column="who").usable) == 3
    logs = read(frame.assign(ue=ue.mask(frame.index < 6)))
    assert logs.dropped_by_cause == {"no phone named": 6} and logs.usable[0].series == "1"


def test_a_repeated_header_names_no_phone(read):
    frame = drive()
    text = frame[:50].assign(IMSI="").to_csv(index=False) + frame[50:].assign(IMSI="").to_csv(index=False)
    assert_is(read(text).usable[0], frame)


UNNAMED = {
    "in turn": lambda frame: frame,
    "in any order": lambda frame: frame.sample(frac=1, random_state=0).sort_values("time", kind="stable"),
    "missing turns": lambda frame: frame[np.random.default_rng(0).random(len(frame)) > 0.15],
    "a millisecond apart": lambda frame: frame.assign(time=frame["time"] + pd.to_timedelta(frame["ue"], unit="ms")),
    "evenly spaced": lambda frame: frame.assign(time=drive(len(frame))["time"]),
    "without times": lambda frame: frame.drop(columns="time"),
}


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("written", UNNAMED)
def test_interleaved_phones_with_no_column_are_refused(read, written, count):
    frame = UNNAMED[written](phones(count)).drop(columns="ue")
    with pytest.raises(InputError, match=r"interleaved.*`ue_column`"):
        read(frame)
    assert len(read(frame, ue_column="none").usable) == 1


@pytest.mark.parametrize("seed", range(6))
def test_one_phone_is_not_taken_for_several(seed):
    random, frame = np.random.default_rng(seed), drive(300, seed)
    wave = np.round(8 + 5 * np.sin(np.arange(300) / (1 + seed)) + random.normal(0, 0.3, 300))
    for cqi in (frame["cqi"], random.integers(0, 16, 300), wave):
        assert read_logs(frame.assign(cqi=cqi)).usable
    assert read_logs(frame.assign(time=frame["time"].dt.floor(f"{2 + seed}s"))).usable
    assert read_logs(np.resize([9, 9, 10, 12], 300)).usable


def swapped(order, *places):
    for place in places:
        order[[place, place + 1]] = order[[place + 1, place]]
    return order


ORDERS = {
    "newest first": np.arange(120)[::-1],
    "shuffled": np.random.default_rng(0).permutation(120),
    "a few swapped": swapped(np.arange(120), 0, 30, 77, 118),
    "one written late": np.r_[:20, 21:90, 20, 90:120],
    "one at the end": np.r_[:20, 21:120, 20],
    "a few at the end": np.r_[:20, 23:120, 20:23],
    "halves swapped": np.r_[60:120, :60],
    "pages out of order": np.r_[80:120, :40, 40:80][np.r_[:40, 80:120, 40:80]],
    "overlapping exports": np.r_[:80, 50:120],
    "overlapping, the later first": np.r_[50:120, :80],
    "pasted twice": np.r_[:120, :120],
    "overlapping, newest first": np.r_[119:49:-1, 79:-1:-1],
}


@pytest.mark.parametrize("order", ORDERS)
def test_time_decides_the_order(read, order):
    frame, rows = drive(), ORDERS[order]
    logs = read(frame.iloc[rows])
    assert_is(logs.usable[0], frame)
    np.testing.assert_array_equal(rows[logs.usable[0].file_rows], np.arange(120))
    assert sum(logs.dropped_by_cause.values()) == len(rows) - 120


@pytest.mark.parametrize("back", [2, 2.5, 30, 30.4, 3600, 86400 * 400])
def test_a_clock_that_is_set_back_keeps_its_rows_in_place(read, back):
    frame = drive()
    frame.loc[70:, "time"] -= pd.Timedelta(seconds=back)
    for saved in (frame, frame[::-1]):
        (log,) = read(saved).usable
        assert_is(log, frame)
        assert log.gaps == (back > 6)


def test_a_duration_called_time_is_not_sorted_by(read):
    with pytest.raises(InputError, match="no clock"):
        read(drive().assign(time=np.random.default_rng(0).integers(20, 90, 120)))


@pytest.mark.parametrize("columns", [["time", "cqi", "rsrp"], ["cqi", "rsrp"]])
def test_overlapping_files_hold_each_row_once(tmp_path, columns):
    frame, other = drive(400), drive(400, seed=1)
    for name, part in {"d": frame[:200], "c": frame[120:330], "b": frame[250:], "a": frame[10:90], "e": other}.items():
        part[columns].to_csv(tmp_path / f"{name}.csv", index=False)
    logs = read_logs(tmp_path)
    kept = {log.name[0]: log.column("rsrp") for log in logs.usable}
    np.testing.assert_array_equal(np.concatenate([kept[name] for name in "dcb"]), frame["rsrp"])
    np.testing.assert_array_equal(kept["e"], other["rsrp"])
    assert logs.dropped_by_cause == {"repeated in another export": 240}


SPELLINGS = [
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y.%m.%d_%H.%M.%S.%f", "%Y/%m/%d %H:%M:%S,%f", "%Y%m%d_%H%M%S%f"),
    *("%d/%m/%Y %H:%M:%S.%f", "%m/%d/%y %I:%M:%S.%f %p", "%d.%m.%Y %H:%M:%S.%f", "%d %b %Y %H:%M:%S.%f"),
    *("%Y-%m-%d %H:%M:%S.%f EST", "%Y-%m-%d %H:%M:%S.%f IST", "%Y-%m-%d %H:%M:%S.%f+05:30"),
]


@pytest.mark.parametrize("spelling", [*SPELLINGS, "%H:%M:%S.%f", "%M:%S.%f", "%a %b %d %H:%M:%S.%f CET %Y"])
def test_spellings_of_time(read, spelling):
    frame = drive(step=0.75)
    assert_is(read(frame.assign(time=frame["time"].dt.strftime(spelling))).usable[0], frame)


def test_spellings_of_time_may_be_mixed(read):
    frame = drive(240, step=0.75)
    times = [time.strftime(SPELLINGS[row // 20 % 8]) for row, time in enumerate(frame["time"])]
    times[-20:] = [int(time.timestamp() * 1000) for time in frame["time"][-20:]]
    (log,) = read(frame.assign(time=times)).usable
    assert_is(log, frame)
    assert log.stamps()[0] == START


def test_summer_time_is_no_gap(read):
    frame = drive()
    summer = (frame["time"] + pd.Timedelta(hours=1)).astype(str) + " EDT"
    assert_is(
        read(frame.assign(time=summer.mask(frame.index > 50, frame["time"].astype(str) + " EST"))).usable[0], frame
    )


@pytest.mark.parametrize(
    ("name", "scale", "origin"),
    [("time_ms", 1e3, 0), ("Time (us)", 1e6, 0), ("timeMs", 1e3, 5e4), ("% time", 1, 0.2), ("ts", 1e9, 1.7e9)],
)
def test_counted_time(read, name, scale, origin):
    frame = drive(step=0.25)
    assert_is(read(frame.drop(columns="time").assign(**{name: (origin + frame.index / 4) * scale})).usable[0], frame)


def test_a_date_beside_the_time_is_joined_to_it(read):
    frame = drive()
    (log,) = read(frame.assign(Date=frame["time"].dt.strftime("%d/%m/%Y"), time=frame["time"].dt.time)).usable
    assert list(log.stamps()) == list(frame["time"])


@pytest.mark.parametrize("value", ["0", "2025-02-01", "2025-02-01 10:00:00", "", "n/a"])
def test_a_time_that_repeats_one_value_is_no_time(read, value):
    logs = read(drive().assign(time=value))
    assert_is(logs.usable[0], drive(), timed=False)
    assert logs.usable[0].times is None and "no running time" in logs.notes[0]


@pytest.mark.parametrize("columns", [["cqi"], ["cqi", "rsrp"]])
@pytest.mark.parametrize("blank", ["", "not available", "No Service"])
def test_blank_readings_keep_their_place_without_times(read, columns, blank):
    frame = drive()[columns].astype(object)
    frame.iloc[5:100:7] = None
    assert_is(read(frame.to_csv(index=False, na_rep=blank).replace('""', "")).usable[0], frame.astype(float), False)


@pytest.mark.parametrize(
    ("wanted", "other"),
    [
        ("PCell CQI", "SCell1 CQI"),
        ("CQI (PCell)", "CQI (SCell)"),
        ("cqi_pcc", "cqi_scc1"),
        ("5G KPI PCell RF WB CQI", "LTE KPI PCell WB CQI"),
        ("CQI_NR", "CQI"),
        ("CQI", "LTE_CQI"),
        ("dl_cqi", "ul_cqi"),
    ],
)
def test_the_right_column_of_two(read, wanted, other):
    frame = drive().assign(RAT="NR_NSA")
    assert_is(read(frame.assign(**{other: 1, wanted: frame["cqi"]}).drop(columns="cqi")).usable[0], frame)


@pytest.mark.parametrize("says", [True, False])
def test_each_row_takes_the_columns_of_its_network(read, says):
    frame, on_5g = drive(), np.arange(120) < 70
    saved = frame.assign(nr_cqi=frame["cqi"].where(on_5g), cqi=2, rat=np.where(on_5g, "5G", "LTE") if says else "")
    (log,) = read(saved).usable
    assert_is(log, frame[:70])
    assert log.ends_elsewhere and log.dropped_by_cause == {"not 5G": 50} and log.sources["cqi"] == "nr_cqi"
    assert_is(read(saved, network="all").usable[0], frame.assign(cqi=frame["cqi"].where(on_5g, 2)))


def test_the_anchor_never_stands_in_for_an_empty_5g_column(read):
    frame = drive().assign(rat="5G", nr_cqi="-", nr_rsrp=-100)
    with pytest.raises(InputError, match="CQI column has no valid values"):
        read(frame)
    assert "may be the LTE anchor's" in read(frame.drop(columns="nr_cqi")).notes[0]
    assert_is(read(frame.assign(nr_rsrp="-")).usable[0], frame)


def test_a_few_5g_rows_do_not_cost_the_log(read):
    logs = read(drive().assign(rat=["5G"] * 5 + ["LTE"] * 115))
    assert logs.network == "all" and len(logs.usable[0].values) == 120


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Throughput (Mbps)", lambda rate: f"{rate:.3f}"),
        ("DL_bitrate [Mbit/s]", lambda rate: f"{rate:.3f}".replace(".", ",")),
        ("Download", lambda rate: f"{rate:.3f} Mbps"),
        ("throughput", lambda rate: f"{rate:.3f}"),
        ("dl_tput_kbps", lambda rate: f"{rate * 1e3:,.0f}"),
        ("DL_bitrate", lambda rate: f"{rate * 1e3:,.0f}".replace(",", ".")),
        ("mac_dl_brate", lambda rate: f"{rate * 1e6:,.0f}"),
        ("Download speed (MB/s)", lambda rate: rate / 8),
        ("tx_brate downlink [Mbps]", lambda rate: rate),
        ("DRB.UEThpDl", lambda rate: rate * 1e3),
    ],
)
def test_throughput_is_in_megabits(read, name, cell):
    rates = np.round(np.random.default_rng(0).lognormal(1, 1.5, 120), 3)
    frame = drive().drop(columns="cqi").assign(**{name: list(map(cell, rates)), "UL throughput (Mbps)": 1})
    (log,) = read(frame, target="Throughput").usable
    np.testing.assert_allclose(log.column("throughput"), rates, rtol=1e-6)
    np.testing.assert_allclose(log.column("downlink"), 1000 * rates, rtol=1e-6)
    assert log.schema["throughput"].unit == "Mbit/s"


def test_units_in_cells_and_in_a_row_of_their_own(read):
    frame = drive(step=0.5)
    counted = frame.assign(time=[f"{500 * row} ms" for row in frame.index], rsrp=frame["rsrp"].astype(str) + " dBm")
    (log,) = read(counted).usable
    assert_is(log, frame)
    np.testing.assert_array_equal(log.column("rsrp"), frame["rsrp"])
    text = "cqi,rsrp,throughput\n-,W,kbps\n" + "7,1e-12,2500\n" * 40
    (log,) = read(text, target="throughput").usable
    assert len(log.values) == 40 and (log.column("rsrp")[0], log.column("throughput")[0]) == (-90, 2.5)


def test_a_rate_that_cannot_be_megabits_is_refused(read):
    with pytest.raises(InputError, match="unit is not Mbit/s"):
        read(drive().assign(throughput=np.arange(120) * 300), target="throughput")


def test_any_column_by_name(read):
    frame = drive().assign(**{"Ping [ms]": np.arange(120) / 8, "DL MCS": 28 - np.arange(120) % 5})
    (log,) = read(frame.drop(columns="cqi"), target="ping", inputs=("dl_mcs", "RSRP")).usable
    assert log.schema.names[-2:] == ("ping", "dl_mcs")
    assert (log.schema["ping"].unit, log.schema["ping"].whole, log.schema["dl_mcs"].whole) == ("ms", False, True)
    np.testing.assert_array_equal(log.values[:, -2:], frame.iloc[:, -2:])
    with pytest.raises(InputError, match=r"no column named jitter .*Ping \[ms\]"):
        read(frame, target="jitter")
    with pytest.raises(InputError, match="`inputs` names jitter"):
        read(frame, inputs=("jitter",))


@pytest.mark.parametrize("first", [2**24, 2**36 - 2, 310_260_123_456_789_012, "0x1F4A0000"])
def test_neighbouring_cell_identities_stay_apart(read, first):
    second = first + 1 if isinstance(first, int) else first[:-1] + "1"
    (log,) = read(drive().assign(NCI=[first] * 50 + [second] * 70)).usable
    assert np.flatnonzero(np.diff(log.column("cell"))).tolist() == [49]


def test_a_mark_for_no_reading_is_not_a_wrong_unit(read):
    frame = drive()
    logs = read(frame.assign(rsrp=frame["rsrp"].where(frame.index > 90, -200), snr=10 * frame["cqi"] + 20))
    assert np.isfinite(logs.usable[0].column("rsrp")).sum() == 29
    assert np.isnan(logs.usable[0].column("snr")).all() and "unit is not dB" in logs.notes[0]


def test_stray_quotation_marks_do_not_swallow_rows(read):
    text = drive().assign(note=["x"] * 20 + ["Q"] + ["x"] * 30 + ["Q"] + ["x"] * 68).to_csv(index=False)
    with pytest.raises(InputError, match="quotation mark"):
        read(text.replace("Q", '"'))


def test_fields_separated_by_spaces(read):
    frame = drive()
    assert_is(read(frame.assign(time=frame.index).to_string(index=False)).usable[0], frame)


def test_every_file_and_row_of_a_folder_is_accounted_for(tmp_path):
    texts = [drive(seed=seed).to_csv(index=False).encode() for seed in range(5)]
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(texts[0]))
    (tmp_path / "b.log.1").write_bytes(texts[1] + b"Total,900,\n2025-02-02 00:01:00,1")
    (tmp_path / "c.LOG.2.xz").write_bytes(lzma.compress(texts[2]))
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(texts[3])[:-30])
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("f.csv", texts[4])
    (tmp_path / "g.json").write_text("[]")
    drive(20, seed=9).to_csv(tmp_path / "h.csv")
    logs = read_logs(tmp_path)
    assert [log.name for log in logs.usable] == ["a.csv.gz", "b.log.1", "c.LOG.2.xz", "e.zip/f.csv"]
    printed = "\n".join(summary_lines(summarise(logs)))
    for fact in ("480 rows kept", "1 not data", "1 cut short", "20 in skipped logs", "d.csv.gz", "g.json"):
        assert fact in printed


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = phones()
    frame.assign(time=frame["time"].dt.tz_localize("EST")).set_index(["ue", "time"]).to_parquet(tmp_path / "a.parquet")
    assert_is(read_logs(tmp_path / "a.parquet").usable[1], frame[frame["ue"] == 2])


def test_each_sheet_of_a_workbook_is_a_log(tmp_path):
    pytest.importorskip("openpyxl")
    frames = {"north": drive(60, step=0.5), "south": drive(70, seed=1)}
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, startrow=3, startcol=1, index=False)
    for log, (name, frame) in zip(read_logs(tmp_path / "a.xlsx").usable, frames.items(), strict=True):
        assert log.name == f"a.xlsx/{name}"
        assert_is(log, frame)


def test_what_is_already_in_memory():
    frame = drive()
    indexed = frame.set_index("time")
    rows = make_rows(cqi=frame["cqi"], elapsed=1.0)
    for source in (
        frame,
        indexed,
        indexed["cqi"],
        indexed[::-1]["cqi"].rename(None),
        frame.convert_dtypes(),
        rows,
        read_logs(frame),
        dict(frame),
    ):
        assert_is(read_logs(source).usable[0], frame)
    for source in (frame["cqi"].to_numpy(), frame[["cqi"]].to_numpy(), frame["cqi"].tolist()):
        assert_is(read_logs(source).usable[0], frame, timed=False)
    assert [log.name for log in read_logs([frame, drive(seed=1)]).usable] == ["DataFrame 1", "DataFrame 2"]
    with pytest.raises(InputError, match="which column is which"):
        read_logs(np.zeros((100, 3)))


def test_a_lone_column_implies_its_own_target():
    frame = drive().assign(latency=np.arange(120) / 8, DL_bitrate=4000)
    sources = {
        "cqi": [frame, frame["cqi"].rename("dl_cqi"), frame["cqi"].tolist(), make_rows(rsrp=frame["rsrp"]), "a.csv"],
        "rsrp": [frame["rsrp"], frame[["rsrp"]]],
        "latency": [frame["latency"]],
        "throughput": [frame["DL_bitrate"]],
        "value": [frame["rsrp"].to_numpy(), frame["rsrp"].rename(None)],
    }
    for target, several in sources.items():
        assert [implied_target(source) for source in several] == [target] * len(several)
        assert np.isfinite(read_logs(several[0], Reading(target)).usable[0].column(target)).all()
