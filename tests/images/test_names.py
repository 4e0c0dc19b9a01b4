"""The times in files' paths."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abn_drift.images.names import NamedTime, TimeFormat, most_exact_time, time_in
from abn_drift.images.times import Stamped, from_datetime

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
moments = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0)
)


def at(text):
    return from_datetime(datetime.fromisoformat(text))


@pytest.mark.parametrize(
    "path, moment, is_exact",
    [
        ("car-2016-07-21 01:15:00 PM.jpg", "2016-07-21 13:15", True),
        ("2016-07-21_12-15-00am.jpg", "2016-07-21 00:15", True),
        ("2016-07-21_01-15-00_amber.jpg", "2016-07-21 01:15", True),
        ("2016-07-21 01:15:00.123 PM.jpg", "2016-07-21 13:15", True),
        ("2016-07-21 01.15.00\u202fp.m..jpg", "2016-07-21 13:15", True),
        ("2024-05-17_09.00-10.00.mp4", "2024-05-17 09:00", True),
        ("2024-05-17_09h30m15.jpg", "2024-05-17 09:30:15", True),
        ("2024-05-17_01_14-07-30.jpg", "2024-05-17", False),
        ("2016-07-21T00-00-00.jpg", "2016-07-21", True),
        ("ch1_20240517093000_20240517094500.dav", "2024-05-17 09:30", True),
        ("2024-05-17-2024-05-18.mp4", "2024-05-17", False),
        ("2024-06-01_export_2024-05-17T09-30.jpg", "2024-05-17 09:30", True),
        ("2023-01-01T10-00-00/2024/05/17/09-30.jpg", "2024-05-17 09:30", True),
        ("2024-05-17T09-30-00/frame7.jpg", "2024-05-17 09:30", False),
        ("2025-03-01/14/gate/07.30.mp4", "2025-03-01", False),
        ("2016-07-21/21-07-2016-09-15-00.jpg", "2016-07-21", False),
        ("2024-05-17T25-00-00.jpg", "2024-05-17", False),
    ],
)
def test_a_path_gives_its_time(path, moment, is_exact):
    assert time_in(path) == (at(moment), is_exact)


@seeded
@given(
    moments, st.sampled_from("-_."), st.sampled_from(["%d{0}%m", "%m{0}%d", "%d{0}%b", "%B{0}%d"])
)
def test_a_date_with_its_year_last_gives_no_time(moment, mark, order):
    name = moment.strftime((order + "{0}%Y{0}%H{0}%M{0}%S.jpg").format(mark))
    assert np.isnan(time_in(name).time)


@seeded
@given(
    moments,
    st.sampled_from(
        ["%Y-%m-%dT%H-%M-%S", "%Y%m%d_%H%M%S", "%Y/%m/%d/%H.%M.%S", "%Y-%m-%d %I:%M:%S %p"]
    ),
    st.sampled_from(["", "IMG_", "cam7-", "gate/01-", "2001-01-01/"]),
)
def test_a_time_that_is_written_year_first_is_read_back(moment, form, prefix):
    assert time_in(f"{prefix}{moment.strftime(form)}.jpg") == (from_datetime(moment), True)


@seeded
@given(moments, st.sampled_from(["%d-%m-%Y-%H-%M-%S", "%y%j%H%M%S", "%d %b %Y, %I.%M.%S %p"]))
def test_a_time_in_the_stated_format_is_read_back(moment, form):
    found = time_in(f"gate/img_{moment.strftime(form)}.jpg", TimeFormat(form))
    assert found == (from_datetime(moment), True)


@seeded
@given(st.text("0123456789-_./:T PpMm٣\\", max_size=40) | st.text(max_size=20))
def test_any_path_gives_a_possible_time_or_none(path):
    for stated in None, TimeFormat("%d-%m-%Y"), TimeFormat("%s"):
        time = time_in(path, stated).time
        assert np.isnan(time) or at("0001-01-01") <= time <= at("9999-12-31 23:59")


@seeded
@given(st.text("%YmdHMsIpq*-([\\", max_size=12))
def test_any_format_is_taken_or_refused_with_an_example(text):
    try:
        stated = TimeFormat(text)
    except ValueError as error:
        assert "such as %d-%m-%Y" in str(error)
    else:
        assert np.isnan(stated.read("no time").time)


@pytest.mark.parametrize("name", ["1721553300.jpg", "cam2_1721553300000.jpg"])
def test_a_unix_time_is_read_only_if_that_is_stated(name):
    assert np.isnan(time_in(name).time)
    found = time_in(name, TimeFormat("%s"), ZoneInfo("Europe/Berlin"))
    assert found == (at("2024-07-21 11:15"), True)


def test_a_format_may_pass_over_a_folder():
    stated = TimeFormat("%Y-%m-%d/%H/*/%M.%S")
    assert time_in("2025-03-01/14/gate/07.30.mp4", stated) == (at("2025-03-01 14:07:30"), True)


@pytest.mark.parametrize(
    "is_exact, embedded, modified, chosen",
    [
        (True, "2024-05-17 10:00", "2024-05-17 11:00", "2024-05-17"),
        (False, "2024-05-17 10:00", "2024-05-17 11:00", "2024-05-17 10:00"),
        (False, None, "2024-05-17 11:00", "2024-05-17 11:00"),
        (False, None, "2024-05-16 20:00", "2024-05-16 20:00"),
        (False, None, "2024-08-01 11:00", "2024-05-17"),
    ],
)
def test_a_fuller_source_beats_a_bare_date(is_exact, embedded, modified, chosen):
    named = NamedTime(at("2024-05-17"), is_exact)
    assert most_exact_time(named, at(embedded) if embedded else np.nan, at(modified)) == at(chosen)


@pytest.mark.parametrize(
    "name, chosen",
    [
        ("a.jpg", "2024-05-17T14:00"),
        ("2024-05-17/a.jpg", "2024-05-17T14:00"),
        ("2024-05-17T09-30-00.jpg", "2024-05-17T09:30"),
    ],
)
def test_a_stamp_beats_the_embedded_time_only_with_a_time_of_day(name, chosen):
    stamped = Stamped.of("elsewhere/image.jpg", time_in(name).time)
    assert most_exact_time(time_in(stamped), at("2024-05-17T14:00")) == at(chosen)
