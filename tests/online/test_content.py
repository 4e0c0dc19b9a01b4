"""Incidents on a feed of parts or photos."""

import numpy as np
import pytest
from support import parts

from abn_drift.online.session import Ended, Opened, Session
from abn_drift.recording.encoders import with_view_signals

DAY = 86400


def follow(cd, x, times):
    """Return each event of a feed, with the index of the image that led to it."""
    core = cd._core
    session = Session.start(core.reference.scaler.shape, core.settings, core.references)
    signals = with_view_signals(core.encoder).observe(x, 64).with_columns({"time": times})
    return [(i, event) for i in range(len(x)) for event in session.push(signals.take([i]), True)]


def test_a_fifth_of_new_content_opens_one_incident_that_lasts_until_it_has_gone(parts_cd):
    rng = np.random.default_rng(0)
    x, _ = parts.parts(800, seed=1)
    new = 200 + np.flatnonzero(rng.random(300) < 0.2)
    x[new], _ = parts.flawed(x[new], seed=0)
    (opened_at, opened), (ended_at, ended) = follow(
        parts_cd, x, rng.exponential(DAY / 100, 800).cumsum()
    )
    assert isinstance(opened, Opened)
    assert (opened.incident.status, opened.incident.kind) == ("changed", "unfamiliar content")
    assert isinstance(ended, Ended)
    assert 200 < opened_at < 350 < 500 < ended_at


def test_a_healthy_feed_opens_none(parts_cd):
    assert follow(parts_cd, parts.parts(1000, seed=2)[0], 60.0 * np.arange(1000)) == []


@pytest.mark.parametrize("gap", [DAY / 40, 60])
def test_one_lot_on_which_the_model_collapses_opens_one_however_fast_it_comes(lots_cd, gap):
    x, _, lot = parts.real_lots(5, seed=1)
    x[lot == 4] = parts.other_make(40, seed=1)
    ((opened_at, opened),) = follow(lots_cd, x, DAY * lot + gap * (np.arange(200) % 40))
    assert opened.incident.status == "changed"
    assert lot[opened_at] == 4
