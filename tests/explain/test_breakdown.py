"""A row for each site, lot or day."""

import numpy as np
import pandas as pd
import pytest
from support import assert_rate, parts
from support.detectors import batches

from abn_drift import shifts

SITES = np.tile(["north", "east", "west"], 40)


def test_each_site_gets_its_own_verdict_and_readings(parts_cd):
    x, _ = parts.parts(120, seed=1)
    x[SITES == "east"] = shifts.apply(x[SITES == "east"], "blur", "large")
    x[SITES == "west"] = parts.with_flaws(40, 12, seed=2)
    table = parts_cd.breakdown(x, by=pd.Series(SITES, name="site"))
    assert (table.index.name, list(table.index)) == ("site", ["east", "north", "west"])
    assert table["status"].tolist() == ["fault", "normal", "changed"]
    assert table["is_drift"].tolist() == [1, 0, 1]
    assert table["cause_kind"].dropna().tolist() == ["blur", "unfamiliar content"]
    west = parts_cd.explain(x[SITES == "west"])
    assert table.loc["west", list(west.readings)].tolist() == pytest.approx(
        list(west.readings.values())
    )
    assert west.p_val < table["p_val"]["west"] <= 3.01 * west.p_val


def test_false_alarms_are_controlled_over_the_rows(parts_cd):
    pool = parts_cd.signals(parts.parts(6000, seed=3)[0])
    tables = [parts_cd.breakdown(each, by=np.arange(100) % 10) for each in batches(pool, 100)]
    assert_rate([table["is_drift"].any() for table in tables])


def test_days_come_from_the_times(parts_cd):
    times = pd.date_range("2024-05-17", periods=72, freq="h")
    table = parts_cd.breakdown(parts.parts(72, seed=1)[0], by="day", times=times)
    assert table["n_images"].to_dict() == dict.fromkeys(pd.date_range("2024-05-17", periods=3), 24)


def test_a_row_that_is_too_small_is_unknown_and_one_with_no_value_is_kept(parts_cd):
    table = parts_cd.breakdown(parts.parts(201, seed=1)[0], by=[None, *np.arange(200) // 20])
    assert table[["n_images", "status"]].to_numpy().tolist()[-2:] == [
        [20, "normal"],
        [1, "unknown"],
    ]


@pytest.mark.parametrize(
    "by, message",
    [("day", "a time for each"), ("site", "'day', or an array"), ([1], "each of the 5")],
)
def test_a_wrong_by_is_refused(parts_cd, by, message):
    with pytest.raises(ValueError, match=message):
        parts_cd.breakdown(parts.parts(5, seed=1)[0], by=by)
