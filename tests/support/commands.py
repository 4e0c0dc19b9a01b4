"""Running the command line, and reading what `watch` has stored."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from abn_drift.store.history import History
from abn_drift.watch import summary
from support.feeds import blurred, days


def run(*arguments):
    command = [Path(sys.executable).with_name("abn-drift"), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


STORY = np.concatenate([days(4, 1), blurred(days(4, 2)), days(4, 3), np.roll(days(4, 4), 2, 2)])


def aged(folder):
    for path in Path(folder).rglob("*"):
        os.utime(path, (0, time.time() - 100))
    return folder


def incidents(state):
    with History(state) as history:
        return summary.as_json(history)


def feeds(state):
    with History(state) as history:
        return {feed["name"]: feed for feed in summary.feeds(history)}
