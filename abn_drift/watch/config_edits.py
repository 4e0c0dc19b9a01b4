"""Noticing that the config has been edited, and getting ready for what it now asks."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ..store.history import History
from .failures import in_words
from .learners import Learners
from .log import LOG
from .options import Options, Plan
from .targets import Targets
from .worker import Worker

# Seconds between looks at the file. It may be half written, so it is read once two looks find it the same.
_POLL = 1.0
# The options that an edit cannot change while `watch` runs.
_FIXED = ("state", "once", "metrics", "ray", "model", "detector", "backend", "device")


class ConfigEdits:
    """Follows a config file. It is read, and its models are opened, in a thread, so that no feed waits.

    Parameters
    ----------
    plan : Plan
        What the file said at the start.
    read_plan : callable
        Reads the file again.
    learners : Learners
    """

    def __init__(self, plan: Plan, read_plan: Callable[[], Plan], learners: Learners) -> None:
        assert plan.options.config is not None
        self._path = plan.options.config
        self._plan = plan
        self._read_plan = read_plan
        self._learners = learners
        self._worker = Worker("config")
        self._job: Future[Plan] | None = None
        self._next_look = 0.0
        self._seen = _stamp(self._path)
        # The stamp of the version last read. The file may have changed during the start, so it is read anew.
        self._read: object = None

    def latest(self, history: History) -> Plan:
        """Return the plan of the last good edit, without waiting. A bad one is logged and recorded."""
        if self._job is not None and self._job.done():
            self._collect(self._job, history)
            self._job = None
        if self._job is None and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _POLL
            before, self._seen = self._seen, _stamp(self._path)
            if self._seen == before and self._seen != self._read:
                self._read = self._seen
                self._job = self._worker.submit(self._prepare)
        return self._plan

    def close(self) -> None:
        """Let the thread end."""
        self._worker.close()

    def _collect(self, job: Future[Plan], history: History) -> None:
        if (error := job.exception()) is not None:
            cause = in_words(error)
            problem = (
                f"The edit of {self._path.name} has no effect, and all runs as before. {cause}"
            )
            history.config_problem = problem
            LOG.error("%s", problem)
            return
        history.config_problem = None
        if job.result() != self._plan:
            LOG.info("%s has been edited. %s", self._path.name, _changes(self._plan, job.result()))
            self._plan = job.result()

    def _prepare(self) -> Plan:
        plan = self._read_plan()
        _require_same_run(self._plan.options, plan.options)
        known = {feed.address.source for feed in self._plan.feeds}
        for feed in plan.feeds:
            if feed.address.source not in known and not feed.address.may_exist:
                raise ValueError(
                    f"feeds.{feed.address.name}.source: Expected a path that exists, got "
                    f"{feed.address.source}. Save the file again once it does."
                )
        Targets.of(plan)  # It refuses a URL that cannot be used.
        with History(plan.options.state) as history:
            self._learners.prepare(history, plan.feeds)
        return plan


def _stamp(path: Path) -> tuple[int, int, int] | int | None:
    """Return what changes whenever a file is saved, or the number of the error if it is out of reach."""
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_ctime_ns


def _require_same_run(old: Options, new: Options) -> None:
    for key in _FIXED:
        if getattr(old, key) != getattr(new, key):
            raise ValueError(
                f"{key}: Expected it to stay as it was, since it holds for the whole run. Change it back, "
                "or restart watch."
            )


def _changes(old: Plan, new: Plan) -> str:
    """Name the feeds that an edit has added, altered or stopped."""
    before = {feed.address.name: feed for feed in old.feeds}
    after = {feed.address.name: feed for feed in new.feeds}
    names = {
        "Added": [name for name in after if name not in before],
        "Altered": [name for name in after if name in before and after[name] != before[name]],
        "Stopped": [name for name in before if name not in after],
    }
    return " ".join(f"{verb}: {', '.join(each)}." for verb, each in names.items() if each)
