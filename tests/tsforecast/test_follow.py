import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tsforecast
from chanlab_commands.forecast import follow
from chanlab_commands.forecast.forecast_cqi import main
from chanlab_common.errors import InputError
from tsforecast.logs.live import LiveReader
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import read_logs

FORMS = Path(__file__).parent / "forms"
PHONES = FORMS / "three_ues_interleaved.csv"
FOLLOWED = sorted(
    path.name for path in FORMS.iterdir() if not path.name.startswith(("refuse", "newest", "expected", "large"))
)


def assert_reads_as_the_file(path, size):
    content, reader = path.read_bytes(), LiveReader(Reading())
    rows = [row for start in range(0, len(content), size) for row in reader.feed(content[start : start + size])]
    rows += reader.close()
    for log in read_logs(path).usable:
        own = [row for row in rows if row.series == log.series]
        own = own[max(at for at, row in enumerate(own) if row.first) :]
        np.testing.assert_array_equal([row.values for row in own], log.values)
        assert [row.file_row for row in own] == log.file_rows.tolist()


@pytest.mark.parametrize("name", FOLLOWED)
def test_each_form_reads_in_pieces_as_it_does_whole(name):
    assert_reads_as_the_file(FORMS / name, size=(FORMS / name).stat().st_size // 5)


@pytest.mark.parametrize("spelling", ["%H:%M:%S", "%d/%m/%Y %H:%M:%S"])
def test_a_long_log_across_midnight_with_a_column_that_starts_late(tmp_path, spelling):
    random, row = np.random.default_rng(0), np.arange(900)
    times = (pd.Timestamp("2025-02-01 23:52") + pd.to_timedelta(row, unit="s")).strftime(spelling)
    cqi, nr_cqi = random.integers(0, 16, (2, 900))
    frame = pd.DataFrame({"time": times, "cqi": cqi, "nr_cqi": np.where((row > 400) & (row % 200 < 120), nr_cqi, None)})
    (tmp_path / "a.csv").write_text("CQI of a drive\n\n" + frame.to_csv(index=False), encoding="utf-16")
    assert_reads_as_the_file(tmp_path / "a.csv", size=2001)


def test_a_row_is_given_once_its_line_ends():
    lines, reader = PHONES.read_bytes().splitlines(keepends=True), LiveReader(Reading())
    assert len(reader.feed(b"".join(lines[:101]))) == 100
    assert reader.feed(lines[101][:-2]) == []
    assert [row.file_row for row in reader.feed(lines[101][-2:] + lines[102][:22])] == [100]
    assert reader.close() == [] and reader.dropped_by_cause == {"cut short": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((FORMS / "newest_first.csv").read_text(), "not in time order"),
        (PHONES.read_text().replace("rnti", "x"), "interleaved"),
        (PHONES.read_text().replace("cqi", "x"), "no column named CQI"),
        (PHONES.read_text() + '1,"' + "7\n" * 100_000, "a row never ends"),
    ],
    ids=["newest first", "interleaved", "no target", "open quotation"],
)
def test_what_cannot_be_followed_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        LiveReader(Reading()).feed(content.encode())


def assert_forecasts_as_the_file(printed):
    live = pd.read_csv(io.StringIO(printed))
    whole = tsforecast.load("pretrained").predict(PHONES)
    both = whole.merge(live.assign(row=live["after_row"] + 3), on=["series", "row"])
    assert len(both) == len(whole) == len(live) - 3 == 3 * 28
    for column in ("forecast", "lower", "median", "upper", "persistence"):
        np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], atol=1e-3)


def test_standard_input_gives_the_files_forecasts(capsys, monkeypatch):
    out, into = os.pipe()
    os.write(into, PHONES.read_bytes()[:4000])
    os.write(into, PHONES.read_bytes()[4000:])
    os.close(into)
    with os.fdopen(out) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        main(["--follow", "--data", "-"])
    assert_forecasts_as_the_file(capsys.readouterr().out)


def test_a_file_is_followed_as_it_grows_and_when_it_is_replaced(tmp_path, capsys, monkeypatch):
    path, content, printed = tmp_path / "a.csv", PHONES.read_bytes(), []
    path.write_bytes(content[:5000])

    def logger(_):
        printed.append(capsys.readouterr().out)
        if len(printed) == 1:
            with path.open("ab") as file:
                file.write(content[5000:])
        elif len(printed) == 2:
            path.rename(tmp_path / "a.csv.1")
        elif len(printed) == 3:
            path.write_bytes(content)
        else:
            raise KeyboardInterrupt

    monkeypatch.setattr(follow, "sleep", logger)
    main(["--follow", "--data", str(path)])
    assert printed[0].count("\n") > 30 and not printed[2]
    assert_forecasts_as_the_file(printed[0] + printed[1])
    assert (printed[0] + printed[1]).endswith(printed[3]) and printed[3].count("\n") == 3 * 29
    assert "180 rows kept" in capsys.readouterr().err
