"""Repeats the choice of each limit and wait that was set on data, on the cameras of the design.

Each is made lower and higher in turn, and the cameras are replayed from their signals. A good value has
few false faults on healthy days, and holds most of the nine mishaps that the design knew.
"""

import argparse
import copy
import warnings
from contextlib import nullcontext
from datetime import datetime, timezone
from pathlib import Path
from unittest.mock import patch

import fleet
import mishaps
import numpy as np
from fleet import DAY
from tables import table

from abn_drift.cautions import DriftWarning
from abn_drift.diagnosis import facts
from abn_drift.fit.detector import fit
from abn_drift.fit.options import FitOptions
from abn_drift.online import incidents, repairs, tampering, window
from abn_drift.online.session import Opened, Session
from abn_drift.recording.encoders import with_view_signals
from abn_drift.reference.settings import Settings
from abn_drift.signals.table import Signals
from abn_drift.view import model

CAMERAS = "bay", "skyline", "bench"  # `tray` has no healthy day after its learning.
SETTINGS = Settings(verbose=0)
# The dictionary that holds each constant, its key there, a lower value and a higher one.
CONSTANTS = [
    (vars(model), "_CHANGED", 2, 4.5),
    (vars(model), "_LOST", 0.2, 0.5),
    (vars(facts), "_HIDDEN_AREA", 0.03, 0.12),
    (vars(facts), "_STEADY", 0.5, 0.95),
    (vars(facts), "_FAR", 3, 12),
    (vars(facts), "_NEW_EDGES", 0.05, 0.5),
    (vars(facts), "_LEAST_MOVE", 0.003, 0.03),
    (vars(tampering), "_SOUND_MATCH", 0.22, 0.55),
    (vars(tampering), "_GONE_SHARE", 0.4, 0.95),
    (vars(window), "_LEVEL", 0.04, 1),
    (vars(repairs), "_LEFT_OF_WAY", 0.2, 0.7),
    (incidents.WAITS, incidents.PLAIN_FAULT, 0, 0.5),
    (incidents.WAITS, incidents.FAULT, 0.5, 3),
    (incidents.WAITS, incidents.CHANGE, 1, 4),
    (incidents.WAITS, incidents.SLOW_FAULT, 1, 6),
    (incidents.WAITS, incidents.REPAIR, 0, 1),
]


def seconds_of(times):
    return np.array([time.replace(tzinfo=timezone.utc).timestamp() for time in times])


def time_of(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).replace(tzinfo=None)


class Recording:
    """A camera's signals: those of its learning, of its later days, and of each mishap."""

    def __init__(self, camera):
        self.camera = camera
        learnt_until = min(camera.frames) + fleet.LEARNT_DAYS * DAY
        self.learnt = camera.between(datetime.min, learnt_until)
        self.network = None
        self.detector = self.fit()
        self.network = self.detector.encoder.network
        self.learnt_signals = self.observe(self.learnt)
        stop = fleet.BAY_HEALTHY_UNTIL if camera.name == "bay" else datetime.max
        self.later = self.observe(camera.between(learnt_until, stop))

        self.start = camera.midnight_after(fleet.LEARNT_DAYS) + DAY
        self.end = self.start + fleet.MISHAP_DAYS * DAY
        self.mishaps = {
            mishap: self.observe(camera.between(self.start, self.end), mishap)
            for mishap in fleet.mishaps_for(camera, mishaps.NINE)
        }

    def fit(self):
        folder = self.camera.folder / "margins"
        fleet.write_frames(folder, self.learnt)
        paths = [folder / path.name for path in self.learnt.values()]
        options = FitOptions(model=self.network, times=seconds_of(self.learnt))
        return fit(paths, "pytorch", SETTINGS, options)

    def observe(self, frames, mishap=None):
        folder = self.camera.folder / "margins"
        fleet.write_frames(folder, frames, mishap)
        paths = [folder / path.name for path in frames.values()]
        signals = with_view_signals(self.detector.encoder).observe(paths, 64)
        return signals.with_columns({"time": seconds_of(frames)})

    def later_between(self, start, stop):
        times = self.later["time"]
        first, last = seconds_of([start, stop])
        return self.later.take((times >= first) & (times < last))

    def session(self, references):
        """Return a session that has just been learnt."""
        session = Session.start(references.first.scaler.shape, SETTINGS)
        for time in self.learnt_signals["time"]:
            session.pace.advance(time, is_file=True)
        session.learn(references, self.learnt_signals)
        return session

    def replay(self, references):
        """Return the incidents of the camera as it was, and the outcome of each mishap."""
        session = self.session(references)
        real = incidents_of(session, self.later_between(min(self.learnt), self.start))
        after = self.later_between(self.end, self.end + fleet.LATER_DAYS * DAY)
        outcomes = []
        for mishap, signals in self.mishaps.items():
            found = incidents_of(copy.deepcopy(session), Signals.concatenate([signals, after]))
            outcomes.append(fleet.outcome_of(self.camera, mishap, self.start, self.end, found))
        real += incidents_of(session, self.later_between(self.start, max(self.camera.frames)))
        return real, outcomes


def incidents_of(session, signals):
    """Return the incidents that these frames open, in the form of `fleet.watch`."""
    found = {}
    for index, now in enumerate(signals["time"]):
        for event in session.push(signals.take([index]), is_file=True):
            number, status, kind = event.incident
            if isinstance(event, Opened):
                times = {"start": time_of(event.start), "noticed": time_of(now), "end": None}
                found.setdefault(number, times).update(status=status, cause_kind=kind)
            elif number in found:
                found[number]["end"] = time_of(event.end)
    return list(found.values())


def summary(recordings, args, holder=None, changed=None):
    """Replay all cameras with the `changed` constants of a `holder`, and return the counts as one cell."""
    false, changes, held, left_open = 0, 0, 0, 0
    with patch.dict(holder, changed) if changed else nullcontext():
        for recording in recordings:
            # The reference's own scores depend on the constants of the view.
            detector = recording.fit() if holder is vars(model) else recording.detector
            real, outcomes = recording.replay(detector.references)
            false += len(fleet.false_faults(recording.camera, real, args))
            changes += sum(each["status"] == "changed" for each in real)
            held += sum(each.is_held for each in outcomes)
            left_open += sum(each.is_left_open for each in outcomes)
    return f"{false} / {changes} / {held} / {left_open}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the frames")
    args = parser.parse_args()
    warnings.simplefilter("ignore", DriftWarning)
    recordings = [Recording(fleet.unpack(name, args)) for name in CAMERAS]
    rows = [["all as they are", "", "", summary(recordings, args), "", ""]]
    for holder, key, *values in CONSTANTS:
        row = [f"wait for a {key}" if holder is incidents.WAITS else f"`{key}`", holder[key]]
        for value in values:
            row += [value, summary(recordings, args, holder, {key: value})]
        rows.append(row)
    header = ["constant", "value", "lower", "gives", "higher", "gives"]
    table("False faults / changes / mishaps held / left open", header, rows)
