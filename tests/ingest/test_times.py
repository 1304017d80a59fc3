"""A column of times is read as written, or refused."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

import divsvc
from divsvc.ingest import delimited
from divsvc.ingest.columns import ITEM, TIME
from divsvc.ingest.reader import TableReader


@pytest.fixture(params=["frame", "file", "file in small blocks"])
def read_times(request, tmp_path, monkeypatch):
    if request.param == "file in small blocks":
        monkeypatch.setattr(delimited, "BLOCK", 8)

    def read(cells):
        source = {"item_id": list(range(len(cells))), "time": cells}
        if request.param != "frame":
            source = tmp_path / "times.tsv"
            source.write_text("item_id\ttime\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells)))
        reader = TableReader(source, [ITEM, TIME])
        return reader.with_ids("item_id", "id", reader.read)["rated_at"].to_pylist()

    return read


SPELLINGS = {
    "31/12/2024": "2024-12-31",
    "2024-02-03": "2024-02-03",
    "2024/2/3 7:05": "2024-02-03 07:05",
    "01/02/2024": "2024-02-01",
    "25-Sep-21": "2021-09-25",
    "3rd Sept 1999, 12:30 a.m.": "1999-09-03 00:30",
    "Jan 31, 2021 10 PM": "2021-01-31 22:00",
    "2021-01-31 10:00:00 UTC+02:00": "2021-01-31 08:00",
    "2021-01-31 10:00:00 GMT+2": "2021-01-31 08:00",
    "2021-01-31 10:00 GMT-5:30": "2021-01-31 15:30",
    "2021-01-31 10:00:00 +0200 EET": "2021-01-31 08:00",
    "2021-01-31T10:00:00.123456789+01:00[Europe/Paris]": "2021-01-31 09:00:00.123456",
    "Sun Jan 31 2021 10:00:00 GMT+0200 (Eastern European Standard Time)": "2021-01-31 08:00",
    "Sun Jul 30 07:44:10 -0700 2017": "2017-07-30 14:44:10",
    "Sun, 31 Jan 2021 10:00:00 GMT": "2021-01-31 10:00",
    "31/Jan/2021:10:00:00 +0200": "2021-01-31 08:00",
    "20210131T102233Z": "2021-01-31 10:22:33",
    "20210131102233": "2021-01-31 10:22:33",
    "2021-03": "2021-03-01",
}


def test_one_column_may_mix_formats(read_times):
    assert read_times(list(SPELLINGS)) == [datetime.fromisoformat(time) for time in SPELLINGS.values()]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([20210131102233, 19991231235959], ["2021-01-31 10:22:33", "1999-12-31 23:59:59"]),
        ([202101311022, 20210131], ["2021-01-31 10:22", "2021-01-31"]),
        ([20210131102233123], ["2021-01-31 10:22:33.123"]),
        ([20210131.0], ["2021-01-31"]),
        (["20210131", "2021-02-03"], ["2021-01-31", "2021-02-03"]),
        ([0, 1612088553], ["1970-01-01", "2021-01-31 10:22:33"]),
        ([1612088553123, 0], ["2021-01-31 10:22:33.123", "1970-01-01"]),
        ([1612088553123456789], ["2021-01-31 10:22:33.123456"]),
        (["21-01-31", "21-02-03"], ["2021-01-31", "2021-02-03"]),
        (["09 13, 2009", "01 2, 2014"], ["2009-09-13", "2014-01-02"]),
    ],
)
def test_the_column_shows_its_format(read_times, cells, expected):
    assert read_times(cells) == [datetime.fromisoformat(time) for time in expected]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2021-01-31 10:00:00 CST"], "time zone CST"),
        (["2021-01-31 10:00:00 EST+5"], "time zone EST"),
        (["2021-01-31 10:00:00 Etc/GMT+2"], "time zone Etc/GMT"),
        (["25-12-24"], "day first or year first"),
        (["1-Jan-55"], "unambiguous"),
        (["31 Dec"], "unambiguous"),
        (["2021-01-31 25:00"], "does not exist"),
        ([1612088553, 1612088553123], "another unit"),
        ([1612088553123, 1612088553], "another unit"),
        ([1612088553, 20210131], "looks like a date"),
        ([20211331102233], "too large"),
        ([20211331], "unambiguous"),
        ([31012021], "unambiguous"),
        ([2021013110], "unambiguous"),
    ],
)
def test_an_ambiguous_time_is_refused(read_times, cells, message):
    with pytest.raises(divsvc.DataError, match=message):
        read_times(cells)


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y %H:%M:%S %z", "%m/%d/%y %I:%M:%S %p UTC%:z", "%a %b %d %H:%M:%S %z %Y", "%Y%m%dT%H%M%S%z"]
)
def test_what_strftime_writes_is_read_back(form):
    rng = random.Random(0)
    zones = [timezone(timedelta(minutes=15 * rng.randrange(-48, 56))) for _ in range(200)]
    times = [datetime.fromtimestamp(rng.randrange(10**8, 18 * 10**8), zone) for zone in zones]
    reader = TableReader({"item_id": [1] * len(times), "time": [time.strftime(form) for time in times]}, [ITEM, TIME])
    assert reader.read()["rated_at"].to_pylist() == [time.astimezone(UTC).replace(tzinfo=None) for time in times]
