"""Letting the feeds take turns, and restarting one that breaks."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, replace

from ..images.times import from_timestamp
from ..store.history import BROKEN, History, HistoryError
from . import failures, requests
from .addresses import Address
from .encoding import Remote
from .feed import FeedRunner
from .folders import FolderReader
from .frames import FrameReader
from .learning import Learner
from .log import LOG
from .options import Options
from .storage import is_storage_failure
from .streams import StreamReader
from .worker import Worker

# Seconds before a broken feed starts again. The wait doubles while it keeps breaking.
_FIRST_WAIT = 1.0
_LONGEST_WAIT = 60.0
_LASTING_FAILURES = 3  # So many in a row, with no image between them, are an incident.


@dataclass
class _Breakdown:
    """A feed's failures in a row: its `images` by then, their `count`, and its next start."""

    images: int
    count: int = 0
    restart_at: float = 0.0  # By `time.monotonic`.


class Supervisor:
    """Holds a runner for each address.

    A feed that breaks stops no other. Its runner is dropped, and after a while a new one starts from what
    the history holds. A failure of the state folder is raised, and the next step starts that feed again.
    """

    def __init__(
        self,
        addresses: list[Address],
        options: Options,
        history: History,
        learner: Learner,
        remote: Remote | None,
    ) -> None:
        self._addresses = addresses
        self._options = options
        self._history = history
        self._learner = learner
        self._remote = remote
        self._fitter = Worker("fits")
        self._runners: dict[Address, FeedRunner] = {}
        self._breakdowns: dict[Address, _Breakdown] = {}
        self._unstored: dict[
            Address, int
        ] = {}  # The images of each feed whose step was not stored.

    @property
    def is_drained(self) -> bool:
        """Whether every feed has nothing left to do, or has been given up."""
        return all(
            self._runners[address].is_drained
            if address in self._runners
            else self._is_given_up(address)
            for address in self._addresses
        )

    @property
    def is_fitting(self) -> bool:
        """Whether a fit is under way. It cannot be interrupted."""
        return self._fitter.is_busy

    @property
    def is_behind_storage(self) -> bool:
        """Whether a feed has yet to get past the step that the state folder refused."""
        return bool(self._unstored)

    def open(self) -> None:
        """Add the feeds to the history, and mark its other feeds as left out."""
        with self._history.transaction():
            for address in self._addresses:
                record = self._history.feeds.get_or_add(address.name)
                self._history.feeds.save(
                    replace(record, address_tag=address.tag or record.address_tag)
                )
            self._history.feeds.set_watched(address.name for address in self._addresses)

    def close(self) -> None:
        """Let go of all sources."""
        for address in list(self._runners):
            self._drop(address)
        self._fitter.close()

    def step(self, stopping: threading.Event) -> bool:
        """Give each feed one step, and return whether any had something to do."""
        is_busy = False
        for address in self._addresses:
            if stopping.is_set():
                break
            breakdown = self._breakdowns.get(address)
            if self._is_given_up(address) or (
                breakdown and time.monotonic() < breakdown.restart_at
            ):
                continue
            try:
                is_busy |= self._step_one(address)
            except Exception as error:
                self._drop(address)
                if is_storage_failure(error) or isinstance(error, HistoryError):
                    self._unstored[address] = self._stored_images(address)
                    raise
                self._note_breakdown(address, error)
        return is_busy

    def report_unread(self) -> bool:
        """Open an incident for each source that cannot be read, and return whether all feeds were read."""
        are_read = [runner.report_problem() for runner in self._runners.values()]
        return all(are_read) and len(are_read) == len(self._addresses)

    def answer_requests(self) -> None:
        """Answer those who wait for a view to be accepted."""
        asked = {request.feed for request in self._history.requests.unanswered()}
        try:
            requests.answer_all(self._history, self._accept)
        except HistoryError:  # Their runners may have accepted what the history has not.
            for address, runner in list(self._runners.items()):
                if runner.record.id in asked:
                    self._drop(address)
            raise

    def clear_out(self) -> None:
        """Remove the incidents and readings that are older than `--keep`."""
        records = {record.id: record for record in self._history.feeds.all()}
        for runner in self._runners.values():
            # A runner saves its own copy of the record at each step, so that copy must be changed.
            records[runner.record.id] = runner.record
        for record in records.values():
            if record.last_time is None:
                continue
            # Either clock may be wrong, so the earlier one decides.
            now = min(record.last_time, from_timestamp(time.time(), self._options.timezone))
            record.kept_from = now - self._options.keep
            with self._history.transaction():
                self._history.incidents.forget(record.id, ended_before=record.kept_from)
                self._history.readings.forget(record.id, before=record.kept_from)
                self._history.feeds.save(record)

    def _step_one(self, address: Address) -> bool:
        if address not in self._runners:
            self._runners[address] = self._new_runner(address)
        runner = self._runners[address]
        is_busy = runner.step(self._fitter)
        has_nothing_to_store = runner.is_drained or runner.reader.problem is not None
        if has_nothing_to_store or runner.record.images > self._unstored.get(address, 0):
            self._unstored.pop(address, None)
        return is_busy

    def _accept(self, feed: int) -> str:
        for runner in self._runners.values():
            if runner.record.id == feed:
                return runner.accept()
        return requests.accept_stored(self._history, feed)

    def _new_runner(self, address: Address) -> FeedRunner:
        record = self._history.feeds.named(address.name)
        reader: FrameReader
        if address.is_url:
            reader = StreamReader(address.source, record, self._options)
        else:
            reader = FolderReader(address.source, self._history, record, self._options)
        try:
            return FeedRunner(
                record, reader, self._history, self._learner, self._options, self._remote
            )
        except BaseException:
            reader.close()
            raise

    def _drop(self, address: Address) -> None:
        runner = self._runners.pop(address, None)
        if runner is not None:
            runner.reader.close()

    def _stored_images(self, address: Address) -> int:
        return self._history.feeds.named(address.name).images

    def _is_given_up(self, address: Address) -> bool:
        breakdown = self._breakdowns.get(address)
        return self._options.once and breakdown is not None and breakdown.count >= _LASTING_FAILURES

    def _note_breakdown(self, address: Address, error: Exception) -> None:
        self._unstored.pop(address, None)
        record = self._history.feeds.named(address.name)
        breakdown = self._breakdowns.get(address)
        if breakdown is None or breakdown.images != record.images:
            breakdown = self._breakdowns[address] = _Breakdown(record.images)
        wait = min(_FIRST_WAIT * 2 ** min(breakdown.count, 10), _LONGEST_WAIT)
        breakdown.restart_at = time.monotonic() + wait
        breakdown.count += 1

        cause = failures.in_words(error)
        record.note = f"It is not being tested: {cause}"
        LOG.error("%s: %s", address.name, record.note)
        if record.status == "normal":
            record.status = "unknown"
        with self._history.transaction():
            self._history.feeds.save(record)
            if breakdown.count >= _LASTING_FAILURES:
                failures.open_incident(self._history, record, BROKEN, cause, self._options.timezone)
