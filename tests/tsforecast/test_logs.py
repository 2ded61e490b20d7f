import hashlib
import json
import re
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chanlab_common.errors import InputError
from tsforecast.logs import files, sources
from tsforecast.logs.reader import Reading
from tsforecast.logs.schema import STANDARD, THROUGHPUT, Field, Schema
from tsforecast.logs.sources import download, read_logs
from tsforecast.windows import Pool

FORMS = Path(__file__).parent / "forms"
EXPECTED = json.loads((FORMS / "expected.json").read_text())
CLEAN = FORMS / "ucc_mixed_5g_lte.csv"


def read_one(source, **options):
    (log,) = read_logs(source, Reading(**options)).usable
    return log


@pytest.mark.parametrize("name", EXPECTED)
def test_each_form(name):
    expected = EXPECTED[name]
    if "refuse" in expected:
        with pytest.raises(InputError, match=expected["refuse"]):
            read_logs(FORMS / name)
        return
    logs = read_logs(FORMS / name, Reading(network=expected["select"]))
    first = logs.usable[0]
    cqi, rsrp = (np.concatenate([log.column(field) for log in logs.usable]) for field in ("cqi", "rsrp"))
    facts = {
        "rows": len(cqi),
        "cqi_valid": np.isfinite(cqi).sum(),
        "cqi_sum": np.nansum(cqi),
        "rsrp_valid": np.isfinite(rsrp).sum(),
        "rsrp_sum": np.nansum(rsrp),
        "series": {log.series: {"rows": len(log.values), "last_cqi": log.column("cqi")[-1]} for log in logs.usable},
        "first_cqi_in_time": cqi[:5].tolist(),
        "last_cqi_in_time": cqi[-5:].tolist(),
        "long_gaps": first.gaps,
        "step_seconds": first.step,
        "throughput_mbps_sum": first.select(Schema((THROUGHPUT,))).sum(),
        "handovers": np.count_nonzero(np.diff(first.column("cell"))),
    }
    for fact, value in ({"rsrp_valid": 0} | expected).items():
        if fact == "refuse_target_snr":
            assert value in logs.notes[0] and np.isnan(first.column("snr")).all()
            with pytest.raises(InputError, match=value):
                read_logs(FORMS / name, Reading("snr"))
        elif fact not in ("note", "select"):
            assert facts[fact] == (pytest.approx(value) if isinstance(value, float) else value), fact
    assert first.ends_elsewhere or name != "ends_on_lte.csv"


def test_a_schema_survives_json():
    schema = STANDARD.with_fields(THROUGHPUT, Field("ping", "ms", low=0))
    assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema
    np.testing.assert_array_equal(schema.rows(ping=[-1, 2], cqi=[3, 16])[:, [-1, 0]], [[np.nan, 3], [2, np.nan]])


def respelled(form):
    return lambda text: re.sub(
        r"\d{4}\.\d\d\.\d\d_[\d.]{8}",
        lambda found: pd.to_datetime(found[0], format="%Y.%m.%d_%H.%M.%S").strftime(form),
        text,
    )


SAVES = {
    "decimal commas": lambda text: re.sub(
        r"(?<=\d)\.(?=\d+(;|$))", ",", respelled("%d.%m.%Y %H:%M:%S")(text).replace(",", ";"), flags=re.M
    ),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows text": lambda text: text.replace("TestNet", "Télé").encode("cp1252"),
    "trailing minus": lambda text: re.sub(r",-(\d+)(?=,)", r",\1-", text),
    "units row": lambda text: text.replace("\n", "\n-,deg,deg,km/h,-,-,-,dBm,dB,dB,-,dBm\n", 1),
    "lower case": str.lower,
    "title and empty rows": lambda text: "CQI,drive test\n\n" + text.replace("\n", "\n,,,\n\n"),
    "columns reversed": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    "american dates": respelled("%m/%d/%Y %I:%M:%S %p"),
    "cut last line": lambda text: text + "2024.03.14_15.06.00,-31.2,11.4,22,TestNet,7,5G,-104,-12,4.0,1",
}


@pytest.mark.parametrize("save", SAVES)
def test_a_log_saved_another_way_reads_the_same(tmp_path, save):
    saved = SAVES[save](CLEAN.read_text())
    (tmp_path / "a.csv").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    log, clean = read_one(tmp_path / "a.csv"), read_one(CLEAN)
    np.testing.assert_array_equal(log.values, clean.values)
    np.testing.assert_array_equal(log.file_rows, clean.file_rows)


def test_a_lone_column_may_start_missing_but_not_be_two(tmp_path):
    (tmp_path / "a.csv").write_text("NaN\n" + "7E+00,\n" * 40)
    np.testing.assert_array_equal(read_one(tmp_path / "a.csv").column("cqi"), [np.nan] + [7] * 40)
    (tmp_path / "a.csv").write_text("7,5\n" * 40)
    with pytest.raises(InputError, match="no column named CQI"):
        read_one(tmp_path / "a.csv")


def test_a_dataframe_reads_as_its_file():
    np.testing.assert_array_equal(read_one(pd.read_csv(CLEAN, na_values="-")).values, read_one(CLEAN).values)


def test_times_without_seconds_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(respelled("%d/%m/%Y %H:%M")(CLEAN.read_text()))
    with pytest.raises(InputError, match="`time_column` to none"):
        read_one(tmp_path / "a.csv")
    assert len(read_one(tmp_path / "a.csv", time_column="none").values) == 102


def test_an_unusual_column_is_named_by_option(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.read_text().replace("CQI", "Quality index"))
    with pytest.raises(InputError, match="no column named CQI"):
        read_one(tmp_path / "a.csv")
    assert np.nansum(read_one(tmp_path / "a.csv", column="quality index").column("cqi")) == 704


def test_no_window_spans_a_long_gap_or_two_logs():
    log = read_one(FORMS / "gnettrack_csv_repeated_header_25h_gap.csv", network="all")
    (gap,) = np.flatnonzero(log.column("elapsed") > 3600)
    points = Pool([log, log]).usable_points("rsrp", horizon=3)
    assert not ((points.end - 31 < gap) & (gap <= points.end + 3)).any()
    assert (points.end.min(), points.end.max()) == (31, 116) and gap + 31 in points.end


@given(st.integers(0, 3000), st.integers(0, 50), st.binary(max_size=20))
def test_damaged_logs_read_within_range_or_are_refused(tmp_path_factory, at, removed, added):
    content, path = CLEAN.read_bytes(), tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes(content[:at] + added + content[at + removed :])
    try:
        cqi = read_one(path).column("cqi")
    except InputError as error:
        assert "fuzzed.csv" in str(error) and "not a readable" not in str(error)
    else:
        assert 0 <= np.nanmin(cqi) <= np.nanmax(cqi) <= 15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,cqi\n30000,7\n", "too few rows: 1"),
        ('time,cqi\n1,7\n2,"7\n' + "3,7\n" * 40, "quotation mark"),
        ("cqi," * 20_000 + "\n" + "1," * 20_000 + "\n", "over 500 of its columns"),
    ],
    ids=["one row", "open quotation", "wide"],
)
def test_what_fuzzing_found(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_one(tmp_path / "a.csv")


@pytest.mark.parametrize("time", ["1e29", "ab 0 " * 100_000], ids=["beyond any date", "endless"])
def test_an_absurd_time_is_no_time(tmp_path, time):
    rows = [f"2025-01-01 10:00:{second:02},7\n" for second in range(40)]
    (tmp_path / "a.csv").write_text("".join(["time,cqi\n", *rows, f"{time},7\n"]))
    stamps = read_one(tmp_path / "a.csv").stamps()
    assert stamps.dropna().tolist() == pd.date_range("2025-01-01 10:00", periods=40, freq="s").tolist()


def test_an_absurd_cell_is_no_reading(tmp_path):
    (tmp_path / "a.csv").write_text("cqi\n" + "7\n" * 40 + "," * 500_000 + "x\n" + "0" * 300 + "7\n")
    np.testing.assert_array_equal(read_one(tmp_path / "a.csv").column("cqi"), [7] * 40 + [np.nan] * 2)


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as file:
        file.write(CLEAN, "drive/a.csv")
        file.write(FORMS / "refuse_shorter_than_window.csv", "drive/b.csv")
        file.writestr("__MACOSX/drive/._a.csv", b"\0")
    return tmp_path / "logs.zip"


def test_zips_and_folders_name_and_skip_unusable_logs(archive, tmp_path, monkeypatch):
    zipfile.ZipFile(archive).extractall(tmp_path / "folder")
    for source in (archive, tmp_path / "folder"):
        logs = read_logs(source)
        assert [log.name for log in logs.usable] == ["drive/a.csv"]
        assert [line.split(":")[:2] for line in logs.skipped] == [["drive/b.csv", " too few rows"]]
    monkeypatch.setattr(files, "MAX_ZIP_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        read_logs(archive)


def test_the_download_is_checked_and_cached(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/logs.zip"
        with pytest.raises(InputError, match="checksum"):
            download(url, "0" * 64, tmp_path / "cache")
        assert not list((tmp_path / "cache").iterdir())
        fetched = download(url, digest, tmp_path / "cache")
        archive.unlink()
        assert download(url, digest, tmp_path / "cache") == fetched
        with pytest.raises(InputError, match="cannot download"):
            download(url, digest, tmp_path / "empty")
        server.shutdown()
    assert hashlib.sha256(fetched.read_bytes()).hexdigest() == digest


def test_the_real_traces_give_the_protocols_figures(reference):
    path = reference / "logs/5G-production-dataset.zip"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == sources.UCC5G_SHA256
    logs = read_logs(path)
    assert logs.dropped_by_cause == {"not 5G": 188_711 - 136_403} and sum(log.gaps for log in logs.usable) == 280
    pool = Pool(logs.usable)
    at = pool.positions(pool.between(pool.all_points(1), 0.8, 1, 1))
    assert (len(pool.logs), len(pool.values), len(at)) == (81, 136_403, 26_796)
    assert np.sqrt(np.mean((pool.values[at + 1, 0] - pool.values[at, 0]) ** 2)) == pytest.approx(1.641, abs=1e-3)
