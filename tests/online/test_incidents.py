"""The rules of incidents, on hand-made diagnoses. A period lasts 8 seconds, and has a check in each."""

import pytest

from abn_drift.diagnosis.result import Diagnosis
from abn_drift.online.incidents import Check, Close, Evolve, Identify, IncidentTracker, Open

PERIOD = 8
CHANGE = Diagnosis("unsure", [], is_fault=False)
MOVE = Diagnosis.measured(["geometry"], move=(0.0, 2.0))


def plain(kind):
    return Diagnosis.measured([kind])


def passing(kind):
    return Diagnosis(kind, [], is_fault=True)


class Feed:
    def __init__(self, *standing):
        self.tracker = IncidentTracker()
        self.time = 0
        for diagnosis in standing:
            self.sees(1, diagnosis)

    def checks(self, periods, **found):
        """Give the same check for so many periods, or until it leads to a step. Return that, or None."""
        for _ in range(round(periods * PERIOD)):
            self.time += 1
            if step := self.tracker.update(Check(self.time, PERIOD, **found)):
                return step
        return None

    def sees(self, periods, diagnosis, **more):
        """Show a change that is new, and differs from what was learnt too."""
        return self.checks(periods, sudden=diagnosis, overall=diagnosis, **more)

    @property
    def open(self):
        return [incident.kind for incident in self.tracker.open]


@pytest.mark.parametrize(
    "diagnosis, periods, status",
    [(plain("blur"), 0.125, "fault"), (passing("blur"), 1.5, "fault"), (CHANGE, 2, "changed")],
)
def test_an_incident_opens_after_its_wait_and_no_sooner(diagnosis, periods, status):
    feed = Feed()
    assert feed.sees(periods, diagnosis) is None
    step = feed.sees(0.125, diagnosis)
    assert (step.incident.status, step.since) == (status, 1)


def test_a_certain_fault_opens_at_once():
    assert isinstance(Feed().sees(0.125, plain("wrong view"), is_certain=True), Open)


def test_a_spell_of_weather_that_comes_and_goes_opens_nothing():
    feed = Feed()
    for _ in range(10):
        assert feed.sees(1.25, passing("haze")) is None
        assert feed.checks(0.125) is None


def test_a_gap_in_the_feed_counts_as_half_a_period_however_long_it_is():
    feed = Feed()
    feed.sees(1, CHANGE)
    feed.time += 30 * PERIOD
    assert feed.sees(0.625, CHANGE) is None
    assert isinstance(feed.sees(0.125, CHANGE), Open)


def test_a_season_that_the_recent_state_has_followed_opens_nothing():
    assert Feed().checks(100, overall=CHANGE) is None


def test_a_fault_that_only_the_recent_state_shows_is_a_change():
    step = Feed().checks(3, sudden=plain("brightness"), overall=CHANGE)
    assert (step.incident.status, step.is_sudden) == ("changed", False)


def test_a_fault_that_the_recent_state_has_followed_opens_in_the_end():
    feed = Feed()
    assert feed.checks(3, overall=plain("blur")) is None
    assert feed.checks(0.125, overall=plain("blur")).incident.kind == "blur"


@pytest.mark.parametrize("standing", [plain("blur"), plain("unsure"), CHANGE])
def test_an_incident_never_ends_by_itself(standing):
    feed = Feed()
    feed.sees(3, standing)
    feed.checks(500, overall=standing)
    feed.checks(500)
    assert feed.open == [standing.kind]


def test_a_second_fault_is_announced_and_the_first_stays_open():
    feed = Feed(MOVE, plain("blur"), plain("colour"), plain("local obstruction"), plain("noise"))
    assert feed.open == ["geometry", "blur", "colour", "local obstruction", "noise"]


@pytest.mark.parametrize("later", [plain("blur"), plain("unsure"), CHANGE])
def test_a_fault_that_grows_or_alters_is_announced_once(later):
    feed = Feed(plain("blur"))
    assert isinstance(feed.sees(3, later, is_same_fault=True), Evolve)
    assert feed.open == ["blur"]


@pytest.mark.parametrize("kind", ["blur", "unsure"])
def test_a_change_in_another_direction_is_announced_whatever_its_name(kind):
    assert isinstance(Feed(plain("blur")).sees(1, plain(kind)), Open)


def test_each_move_is_announced():
    assert Feed(MOVE, MOVE).open == ["geometry", "geometry"]


def test_a_wrong_view_has_no_second_fault_of_its_picture():
    assert Feed(plain("wrong view"), plain("brightness")).open == ["wrong view"]


def test_a_slow_fault_is_found_beside_a_move_but_is_not_sought_beside_another_fault():
    assert isinstance(Feed(MOVE).checks(4, overall=plain("haze")), Open)
    assert Feed(plain("blur")).checks(50, overall=plain("haze")) is None


def test_a_fault_with_no_name_gets_one_without_a_new_incident():
    feed = Feed(plain("unsure"))
    assert isinstance(feed.checks(4, overall=plain("blur")), Identify)
    assert (feed.open, feed.tracker.count) == (["blur"], 1)


def test_repaired_incidents_end_the_latest_first():
    feed = Feed(MOVE, plain("blur"), plain("noise"))
    step = feed.checks(1, repaired=[1, 2])
    assert isinstance(step, Close)
    assert [incident.kind for incident in step.incidents] == ["noise", "blur"]
    assert feed.open == ["geometry"]


def test_the_first_incident_can_end_while_a_later_one_stands():
    feed = Feed(MOVE, plain("blur"))
    feed.checks(1, repaired=[0])
    assert feed.open == ["blur"]


def test_a_brief_return_ends_nothing():
    feed = Feed(plain("blur"))
    assert feed.checks(0.25, repaired=[0]) is None
    assert feed.checks(5, overall=plain("blur")) is None


def test_a_fault_outweighs_a_change_in_the_status():
    feed = Feed()
    feed.sees(3, CHANGE)
    assert feed.tracker.status == "changed"
    feed.sees(1, plain("blur"))
    assert feed.tracker.status == "fault"


def test_accepting_ends_all():
    feed = Feed(MOVE, plain("blur"))
    assert [incident.number for incident in feed.tracker.accept()] == [2, 1]
    assert feed.tracker.status is None


def test_no_incident_is_displaced_however_many_are_open():
    feed = Feed(*[MOVE] * 30)
    assert [incident.number for incident in feed.tracker.open] == list(range(1, 31))
