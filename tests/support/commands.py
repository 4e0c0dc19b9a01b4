"""Running the command line, and reading what `watch` has stored."""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from abn_drift.cli import main
from abn_drift.store.history import History
from abn_drift.watch import summary
from support.feeds import blurred, days

# Sixteen days of a camera, four of each: healthy, blurred, healthy again, and moved.
STORY = np.concatenate([days(4, 1), blurred(days(4, 2)), days(4, 3), np.roll(days(4, 4), 2, 2)])


def run(*arguments):
    """Run the installed command in a new process, and return the `CompletedProcess`."""
    command = [Path(sys.executable).with_name("abn-drift"), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def invoke(*arguments, status=0):
    """Run the command in this process, check its exit status, and return a `CompletedProcess`.

    Unlike pytest's `capfd`, it can serve a fixture that several tests share.
    """
    stdout = io.StringIO()
    with tempfile.TemporaryFile("w+", buffering=1) as stderr:
        with redirect_stdout(stdout), _all_of_stderr_to(stderr):
            try:
                returned = main(list(map(str, arguments)))
            except SystemExit as error:
                returned = error.code
        stderr.seek(0)
        done = subprocess.CompletedProcess(arguments, returned, stdout.getvalue(), stderr.read())
    assert returned == status, done.stdout + done.stderr
    return done


@contextmanager
def _all_of_stderr_to(file):
    original = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        with redirect_stderr(file):
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def watching(*arguments):
    """Give a new process that runs `watch` without TensorFlow, and kill it when the block ends."""
    code = "import sys; sys.modules['tensorflow'] = None; from abn_drift.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "watch", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def aged(folder):
    """Make a folder's files old enough for `watch` to read them at once, and return the folder."""
    for path in Path(folder).rglob("*"):
        os.utime(path, (0, time.time() - 100))
    return folder


def incidents(state):
    """Return a state folder's incidents, as `abn-drift history --json` lists them."""
    with History(state) as history:
        return summary.as_json(history)


def feeds(state):
    """Return each feed of a state folder by its name: the fields of its record, and its "state"."""
    with History(state) as history:
        summaries = summary.summarise_feeds(history)
    return {feed.record.name: {**vars(feed.record), "state": feed.state} for feed in summaries}


def is_stored(secret, state):
    """Return whether any file of a state folder holds this text."""
    files = [path for path in Path(state).rglob("*") if path.is_file()]
    return any(secret.encode() in path.read_bytes() for path in files)
