"""From a feed's signals to incidents."""

import numpy as np
import pytest
from support import scenes, slow
from support.detectors import copy_of, untrained
from support.feeds import DAY, blurred, days, to_bytes, view
from support.mishaps import (
    Feed,
    covered,
    each_second,
    elsewhere,
    hourly,
    is_night,
    moved,
    summary,
    with_dark_corners,
    with_glare,
    with_grey_nights,
    with_web_at_night,
)

from abn_drift import shifts
from abn_drift.online.repairs import MAX_TESTED


def test_healthy_days_open_no_incident(camera):
    feed = Feed(camera)
    assert feed.incidents(days(30, 2)) == []
    assert feed.session.status == "normal"


def test_a_feed_is_unknown_until_it_has_been_tested(camera):
    feed = Feed(camera)
    feed.events(days(1, 2)[:3])
    assert feed.session.status == "unknown"


@pytest.mark.slow
def test_a_slow_season_needs_no_accept(camera):
    x = days(150, 1)
    tint = np.zeros(x.shape[1:])
    tint[21:] = 0.05, 0, -0.05
    season = np.linspace(0, 1, len(x))[:, None, None, None] * tint
    assert Feed(camera).incidents(to_bytes(x * (1 + season))) == []


def test_a_fault_is_one_incident_with_its_start_and_its_end(camera):
    feed = Feed(camera)
    opened, ended = feed.events(np.concatenate([days(5, 1), blurred(days(15, 2)), days(2, 3)]))
    assert summary([opened, ended]) == [(1, "blur"), (1, "ended")]
    assert (opened.start, ended.end) == (hourly(5 * DAY), hourly(20 * DAY))
    assert feed.session.status == "normal"


def test_how_frames_are_divided_among_calls_changes_nothing(camera):
    x = np.concatenate([days(2, 1), moved(days(3, 2)), days(2, 3)])
    feed = Feed(camera)
    in_parts = [event for part in np.array_split(x, 11) for event in feed.events(part)]
    assert [event[:2] for event in in_parts] == [event[:2] for event in Feed(camera).events(x)]


LASTING = {
    "glare": with_glare,
    "dark corners": with_dark_corners,
    "faint blur": lambda x: blurred(x, 0.4),
    "elsewhere": elsewhere,
}


@pytest.mark.parametrize("n_days", [12, slow(40)])
@pytest.mark.parametrize("name", LASTING)
def test_a_lasting_fault_stands_until_it_is_repaired(camera, name, n_days):
    feed = Feed(camera)
    feed.events(days(3, 1))
    ((number, kind),) = feed.incidents(LASTING[name](days(n_days, 2)))
    assert kind != "ended"
    assert feed.incidents(days(2, 3)) == [(number, "ended")]


def test_five_faults_are_each_announced_and_none_ends(camera):
    faults = [
        moved,
        blurred,
        lambda x: shifts.apply(x, "colour", "large"),
        lambda x: covered(x, 0.4),
        lambda x: shifts.apply(x, "noise", 12),
    ]
    feed = Feed(camera)
    feed.events(days(3, 50))
    for count in range(1, len(faults) + 1):
        x = days(5, count)
        for fault in faults[:count]:
            x = fault(x)
        ((number, kind),) = feed.incidents(x)
        assert (number, kind == "ended") == (count, False)


@pytest.mark.parametrize(
    "second", [lambda x: blurred(x, 4), lambda x: covered(x, 0.43)], ids=["blur", "cover"]
)
@pytest.mark.parametrize("first", [("noise", 12), ("jpeg", 40)], ids=["noise", "compression"])
def test_a_standing_fault_does_not_hide_a_gross_one(camera, first, second):
    feed = Feed(camera)
    assert [number for number, _ in feed.incidents(shifts.apply(days(5, 1), *first))] == [1]
    assert [number for number, _ in feed.incidents(shifts.apply(second(days(3, 2)), *first))] == [2]


def test_the_second_fault_ends_while_the_first_stands(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    assert feed.incidents(moved(days(6, 1))) == [(1, "geometry")]
    assert feed.incidents(shifts.apply(moved(days(4, 2)), "noise")) == [(2, "noise")]
    assert feed.incidents(moved(days(4, 3))) == [(2, "ended")]
    assert feed.incidents(days(2, 4)) == [(1, "ended")]


def test_the_first_fault_ends_while_the_second_stands(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    assert feed.incidents(moved(days(6, 1))) == [(1, "geometry")]
    assert feed.incidents(shifts.apply(moved(days(4, 2)), "noise")) == [(2, "noise")]
    assert feed.incidents(shifts.apply(days(4, 3), "noise")) == [(1, "ended")]
    assert feed.incidents(days(3, 4)) == [(2, "ended")]


def test_more_incidents_than_are_tested_all_open_and_all_end(camera):
    feed = Feed(camera)
    feed.events(days(3, 50))
    places = [(down, right) for down in (2, 4, -2) for right in (2, 4, -2, -4)][: MAX_TESTED + 2]
    for number, place in enumerate(places, 1):
        assert feed.incidents(np.roll(days(3, number), place, (1, 2))) == [(number, "geometry")]
    feed.events(days(3, 51))
    assert feed.session.status == "normal"


@pytest.mark.parametrize("length", [24, 27, 30])
def test_a_camera_that_is_put_back_opens_no_second_incident(camera, length):
    x = np.concatenate([days(1, 1), moved(days(3, 2))[:length], days(3, 3)])
    assert Feed(camera).incidents(x) == [(1, "geometry"), (1, "ended")]


def test_a_fault_that_shows_only_at_night_is_one_incident():
    feed = Feed(untrained(with_grey_nights(days(20, 0))))
    assert feed.incidents(with_grey_nights(days(2, 1))) == []
    (opened,) = feed.events(with_web_at_night(with_grey_nights(days(6, 2))))
    assert opened.incident.status == "fault"
    assert feed.incidents(with_grey_nights(days(3, 3))) == [(1, "ended")]


FROZEN_FROM_30 = days(6, 1)[np.minimum(np.arange(60), 30)]


def test_a_frozen_feed_is_an_incident_until_the_picture_moves(camera):
    feed = Feed(camera)
    (opened,) = feed.events(FROZEN_FROM_30)
    assert (opened.incident.kind, opened.start) == ("frozen feed", hourly(30))
    assert feed.incidents(days(3, 2)) == [(1, "ended")]


def test_a_black_feed_is_one_incident_however_long_it_lasts(camera):
    feed = Feed(camera)
    feed.events(days(2, 1))
    assert feed.incidents(np.zeros_like(days(10, 2))) == [(1, "local obstruction")]
    assert feed.incidents(days(3, 3)) == [(1, "ended")]


def test_a_frozen_feed_cannot_be_accepted(camera):
    feed = Feed(camera)
    feed.events(FROZEN_FROM_30)
    with pytest.raises(ValueError, match="frozen"):
        feed.session.accept()


@pytest.mark.parametrize("n_days", [40, slow(300)])
def test_a_fault_is_never_learnt_however_slowly_it_comes(camera, n_days):
    feed = Feed(camera)
    sigmas = np.linspace(0, 1.2, n_days)
    is_faulty = []
    for day, sigma in zip(np.split(days(n_days, 1), n_days), sigmas):
        feed.events(blurred(day, sigma))
        is_faulty.append(feed.session.status == "fault")
    assert all(np.array(is_faulty)[sigmas > 0.8])


def test_without_an_incident_there_is_nothing_to_accept(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    assert feed.session.accept() is None


def test_accepting_ends_the_incident_and_keeps_the_old_view_and_faults_in_the_new(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    feed.events(moved(days(3, 1)))
    assert [incident.number for incident in feed.session.accept()] == [1]
    assert feed.incidents(np.concatenate([moved(days(10, 2)), days(5, 3)])) == []
    assert feed.incidents(blurred(moved(days(3, 4))))[0][0] == 2


def test_a_camera_may_turn_between_its_accepted_views(camera):
    feed = Feed(camera)
    feed.events(np.concatenate([days(2, 5), elsewhere(days(3, 1))]))
    feed.session.accept()
    in_turn = [days(3, 2), elsewhere(days(3, 3)), days(3, 4)]
    assert feed.incidents(np.concatenate(in_turn)) == []


@pytest.mark.parametrize(
    "clock",
    [lambda n: n * 86400.0, lambda n: hourly(n) + n // DAY * 6 * 86400],
    ids=["a frame a day", "a day a week"],
)
def test_a_feed_with_long_gaps_has_incidents_too(camera, clock):
    feed = Feed(camera, clock)
    assert feed.incidents(days(3, 1)) == []
    assert feed.incidents(blurred(days(4, 2))) == [(1, "blur")]
    assert feed.incidents(days(4, 3)) == [(1, "ended")]


def test_against_a_few_days_only_a_gross_fault_is_known(camera):
    short = copy_of(camera)
    with pytest.warns(UserWarning, match="too short"):
        short.set_reference(days(5, 6), groups=np.arange(5 * DAY) // DAY)
    feed = Feed(short)
    assert feed.incidents(days(10, 1)) == []
    assert feed.session.status == "unknown"
    assert feed.incidents(elsewhere(days(1, 2))) == [(1, "wrong view")]


def test_a_saved_level_and_least_distance_are_used(camera):
    x = blurred(days(3, 1), 0.5)
    assert Feed(camera).incidents(x) == [(1, "blur")]
    assert Feed(copy_of(camera, p_val=1e-40)).incidents(x) == []
    assert Feed(copy_of(camera, min_distance=1.0)).incidents(x) == []


def every_five_seconds(numbers):
    return 5.0 * numbers


@pytest.mark.parametrize("n_clean", [200, slow(2000)])
def test_separate_images_have_incidents_too(scene_cd, n_clean):
    feed = Feed(scene_cd, every_five_seconds)
    assert feed.incidents(scenes(n_clean, 7)[0]) == []
    assert feed.incidents(blurred(scenes(200, 8)[0])) == [(1, "blur")]
    also_bright = shifts.apply(blurred(scenes(100, 9)[0]), "brightness", "large")
    assert feed.incidents(also_bright) == [(2, "brightness")]
    assert feed.incidents(scenes(100, 10)[0]) == [(2, "ended"), (1, "ended")]


def test_a_lasting_change_of_class_mix_stands(scene_cd):
    feed = Feed(scene_cd, every_five_seconds)
    x, labels = scenes(1500, 11)
    assert feed.incidents(x[labels == 0]) == [(1, "class mix")]
    assert feed.session.status == "changed"


class TestWhileLearning:
    @pytest.mark.parametrize(
        "mishap, kind",
        [(elsewhere, "wrong view"), (moved, "geometry"), (covered, "local obstruction")],
    )
    def test_the_view_is_checked_from_the_second_day(self, camera, mishap, kind):
        feed = Feed(camera, is_learnt=False)
        assert feed.incidents(days(1, 1)) == []
        assert feed.incidents(mishap(days(1, 2))) == [(1, kind)]
        assert feed.incidents(days(2, 3)) == [(1, "ended")]

    def test_no_night_is_an_incident(self, camera):
        x = days(6, 1)
        noise = to_bytes(np.random.default_rng(0).normal(6, 2, x.shape))
        assert Feed(camera, is_learnt=False).incidents(np.where(is_night(x), noise, x)) == []

    def test_a_frozen_feed_is_an_incident(self, camera):
        x = days(2, 1)[np.minimum(np.arange(12), 4)]
        assert Feed(camera, is_learnt=False).incidents(x) == [(1, "frozen feed")]


def still_room(n, seed=0):
    return to_bytes(view() + np.random.default_rng(seed).normal(0, 1.5, (n, 32, 32, 3)))


@pytest.mark.parametrize("is_learnt", [False, True], ids=["learning", "learnt"])
class TestAtOneFrameASecond:
    @pytest.fixture
    def feed(self, camera, is_learnt):
        feed = Feed(camera, each_second, is_learnt)
        assert feed.incidents(still_room(30)) == []
        return feed

    def test_a_covered_lens_is_announced_within_two_minutes_and_ends_as_soon(self, feed):
        (opened,) = feed.events(covered(still_room(120, 1), 1.0))
        assert opened.incident.kind == "local obstruction"
        assert opened.start == pytest.approx(each_second(30), abs=5)
        assert feed.incidents(still_room(200, 2)) == [(1, "ended")]

    def test_someone_who_walks_past_is_no_incident(self, feed):
        assert (
            feed.incidents(np.concatenate([covered(still_room(15, 1), 0.7), still_room(300, 2)]))
            == []
        )

    def test_a_codec_that_repeats_the_picture_for_ten_seconds_is_not_frozen(self, feed):
        assert feed.incidents(still_room(30, 1).repeat(10, 0)) == []

    def test_two_old_frames_in_turn_are_frozen(self, feed):
        assert feed.incidents(np.tile(still_room(2, 1), (70, 1, 1, 1))) == [(1, "frozen feed")]


@pytest.mark.parametrize("seed", range(4))
def test_a_move_on_a_fast_feed_is_dated_to_its_frame_and_announced_once(camera, seed):
    feed = Feed(camera, lambda numbers: 10.0 * numbers)
    (opened,) = feed.events(np.concatenate([days(10, seed), moved(days(4, seed + 9))]))
    assert opened.start == 10 * 10 * DAY


def test_a_slow_dusk_on_the_first_evening_is_no_incident(camera):
    light = np.geomspace(1, 0.01, 1500)[:, None, None, None]
    x = to_bytes(view() * light + np.random.default_rng(0).normal(3, 1.5, (1500, 32, 32, 3)))
    assert Feed(camera, each_second, is_learnt=False).incidents(x) == []
