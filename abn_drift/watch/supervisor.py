"""Letting the feeds take turns, restarting one that breaks, and following changes to them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..images.times import from_timestamp
from ..store.history import ACCEPT, BROKEN, FeedRecord, History, HistoryError, Request
from . import action_requests, actions, failures, matching
from .addresses import Address, with_own_names
from .encoding import Remote
from .feed import FeedRunner
from .folder_reader import FolderReader
from .frames import FrameReader
from .learners import Learners
from .log import LOG
from .options import Feed, Plan
from .storage import is_storage_failure
from .streams import StreamReader
from .worker import Worker

# Seconds before a broken feed starts again. The wait doubles while it keeps breaking.
_FIRST_WAIT = 1.0
_LONGEST_WAIT = 60.0
_LASTING_FAILURES = 3  # This many breakdowns, with no image between them, are an incident.
# When one feed falls silent, any other that has reached this share of its own limit counts as silent too, so
# that one outage makes one message. A healthy feed stays below it, with gaps of half the limit at most.
_NEARLY_OVERDUE = 0.75
# Seconds after which the live feeds get an extra turn, since their frames cannot wait as files can.
_LONGEST_LIVE_WAIT = 0.5


@dataclass
class _Job:
    """A feed that is being watched.

    Attributes
    ----------
    feed : Feed
    runner : FeedRunner, optional
        Without one, the next step makes it from what the history holds.
    failures : int
        How often it has broken since it had `images_at_failure` images.
    wait : float
        The seconds for which it had to wait after its last breakdown.
    restart_at : float
        When it may start again, by `time.monotonic`.
    unstored_after : int, optional
        If the state folder could not store its last step, the number of images that it had before.
    is_adapted : bool
        Whether it has the ignored areas and the network that its options ask for.
    normal_until : float, optional
        The record's `normal_until` when the options were last applied or postponed. Postponed ones
        are tried again once it has moved.
    """

    feed: Feed
    runner: FeedRunner | None = None
    failures: int = 0
    images_at_failure: int = 0
    wait: float = 0.0
    restart_at: float = 0.0
    unstored_after: int | None = None
    is_adapted: bool = True
    normal_until: float | None = None

    @property
    def is_given_up(self) -> bool:
        return self.feed.options.once and self.failures >= _LASTING_FAILURES

    @property
    def is_live(self) -> bool:
        return self.runner is not None and self.runner.reader.is_live

    @property
    def may_run(self) -> bool:
        """Whether the feed takes its turn, since it has not been given up and is not waiting to restart."""
        return not self.is_given_up and time.monotonic() >= self.restart_at

    @property
    def is_runner_outdated(self) -> bool:
        """Whether the source is to be read in another way, or postponed options may now be applied."""
        if self.runner is None:
            return False
        has_new_normal_frames = self.runner.record.normal_until != self.normal_until
        return self.runner.needs_new_reader or (has_new_normal_frames and not self.is_adapted)

    def note_failure(self, n_images: int) -> None:
        """Count a breakdown of the feed, which has had `n_images` so far, and set when it starts again."""
        if n_images != self.images_at_failure:  # It has made progress since the last one.
            self.failures = 0
        self.wait = _FIRST_WAIT if self.failures == 0 else min(2 * self.wait, _LONGEST_WAIT)
        self.restart_at = time.monotonic() + self.wait
        self.failures += 1
        self.images_at_failure = n_images
        self.unstored_after = None

    def stop(self) -> None:
        if self.runner is not None:
            self.runner.reader.close()
            self.runner = None


class Supervisor:
    """Holds a runner for each feed.

    A feed that breaks stops no other. Its runner is dropped, and after a while a new one starts from what
    the history holds. So does that of a feed whose options have changed, or on which an action was taken. A
    failure of the state folder is raised, and the next step starts that feed again.
    """

    def __init__(self, history: History, learners: Learners, remote: Remote | None) -> None:
        self._history = history
        self._learners = learners
        self._remote = remote
        self._fitter = Worker("fits")
        self._plan: Plan | None = None
        self._jobs: dict[int, _Job] = {}  # By the id of the feed.
        # The feeds that the user has removed. They are not added again while the plan still lists them.
        self._removed: list[Address] = []

    @property
    def feeds(self) -> dict[int, Feed]:
        """The feeds that are being watched, by their ids in the history."""
        return {feed_id: job.feed for feed_id, job in self._jobs.items()}

    @property
    def is_drained(self) -> bool:
        """Whether every feed has nothing left to do, or has been given up."""
        return all(
            job.runner.is_drained if job.runner else job.is_given_up for job in self._jobs.values()
        )

    @property
    def is_fitting(self) -> bool:
        """Whether a fit is under way. It cannot be interrupted."""
        return self._fitter.is_busy

    @property
    def is_behind_storage(self) -> bool:
        """Whether a feed has yet to get past the step that the state folder refused."""
        return any(job.unstored_after is not None for job in self._jobs.values())

    def follow(self, plan: Plan) -> None:
        """Watch a plan's feeds, and mark all others as left out. One that has not changed runs on."""
        addresses = with_own_names(
            [feed.address for feed in plan.feeds], self._history.feeds.tags()
        )
        self.save(key for key, job in self._jobs.items() if job.feed not in plan.feeds)
        self._removed = [feed.address for feed in plan.feeds if feed.address in self._removed]
        feeds: dict[int, Feed] = {}
        with self._history.transaction():
            for feed, address in zip(plan.feeds, addresses):
                may_add = feed.address not in self._removed
                record = matching.record_of(self._history, address, addresses, may_add)
                if record is None:
                    continue
                record.source_tag = address.source_tag
                record.address_tag = address.tag or record.address_tag
                self._history.feeds.save(record)
                feeds[record.id] = feed
            self._history.feeds.set_watched(feeds)
        self._plan = plan
        unchanged = {key: job for key, job in self._jobs.items() if job.feed == feeds.get(key)}
        for key in self._jobs.keys() - unchanged.keys():
            self._jobs[key].stop()
        self._jobs = {key: unchanged.get(key) or _Job(feed) for key, feed in feeds.items()}

    def save(self, feeds: Iterable[int] | None = None) -> None:
        """Write all that the feeds with these ids, or all feeds, have put off writing."""
        for feed_id in self._jobs if feeds is None else feeds:
            job = self._jobs.get(feed_id)
            if job is None or job.runner is None:
                continue
            try:
                job.runner.save()
            except HistoryError:  # The runner takes its state for saved, so it must be replaced.
                job.stop()
                raise

    def close(self) -> None:
        """Let go of all sources."""
        for job in self._jobs.values():
            job.stop()
        self._fitter.close()

    def step(self, stopping: threading.Event) -> bool:
        """Give each feed one step, and return whether any had something to do."""
        is_busy = False
        for feed_id, job in self._turns():
            if stopping.is_set():
                break
            if job.may_run and self._step_or_stop(feed_id, job):
                is_busy = True
        self._check_for_silence()
        return is_busy

    def report_unread(self) -> bool:
        """Open an incident for each source that cannot be read, and return whether all feeds were read."""
        unread = [runner for runner in self._runners if runner.intake.problem is not None]
        self._open_silences(unread)
        return not unread and len(self._runners) == len(self._jobs)

    def answer_requests(self) -> bool:
        """Carry out the actions that were asked for. Return whether the plan must be followed anew."""
        waiting = self._history.requests.unanswered()
        self.save(request.feed for request in waiting)  # An action works on what is stored.
        done = action_requests.answer_all(self._history, waiting, self._carry_out)
        for request in done:
            if request.feed in self._jobs and self._history.feeds.get(request.feed) is None:
                self._removed.append(self._jobs.pop(request.feed).feed.address)
        return any(request.action in ("remove", "rename") for request in done)

    def clear_out(self) -> None:
        """Remove the incidents, readings and stretches that are older than `--keep`."""
        assert self._plan is not None
        for record in self._history.feeds.all():
            job = self._jobs.get(record.id)
            if job and job.runner:  # The runner would overwrite a change to any other copy.
                record = job.runner.record
            # A feed that a config no longer lists may have had a longer `keep` of its own.
            is_keep_known = job is not None or self._plan.options.config is None
            if record.last_time is None or not is_keep_known:
                continue
            options = job.feed.options if job else self._plan.options
            # Either clock may be wrong, so the earlier one decides.
            now = min(record.last_time, from_timestamp(time.time(), options.timezone))
            record.kept_from = now - options.keep
            with self._history.transaction():
                self._history.incidents.forget(record.id, ended_before=record.kept_from)
                self._history.readings.forget(record.id, before=record.kept_from)
                self._history.stretches.forget(record.id, before=record.kept_from)
                self._history.feeds.save(record)

    @property
    def _runners(self) -> list[FeedRunner]:
        return [job.runner for job in self._jobs.values() if job.runner is not None]

    def _turns(self) -> Iterator[tuple[int, _Job]]:
        """Yield each feed once, and the live ones again whenever the others have taken long."""
        last_of_live = time.monotonic()
        for feed_id, job in self._jobs.items():
            yield feed_id, job
            if not job.is_live and time.monotonic() - last_of_live > _LONGEST_LIVE_WAIT:
                yield from ((key, each) for key, each in self._jobs.items() if each.is_live)
                last_of_live = time.monotonic()

    def _stored(self, feed_id: int) -> FeedRecord:
        record = self._history.feeds.get(feed_id)
        assert record is not None
        return record

    def _step_or_stop(self, feed_id: int, job: _Job) -> bool:
        """Give a feed one step, and return whether it had anything to do. If it breaks, drop its runner.

        A failure of the state folder concerns all feeds, and is raised. Any other error is recorded as the
        feed's own, and the feed starts again later.
        """
        try:
            return self._step_one(feed_id, job)
        except Exception as error:
            job.stop()
            if is_storage_failure(error) or isinstance(error, HistoryError):
                job.unstored_after = self._stored(feed_id).images
                raise
            self._note_breakdown(feed_id, job, error)
            return False

    def _step_one(self, feed_id: int, job: _Job) -> bool:
        """Step a feed's runner, after making a new one if it has none or an outdated one."""
        if job.is_runner_outdated:
            self.save([feed_id])
            job.stop()
        if job.runner is None:
            record = self._stored(feed_id)
            job.is_adapted = matching.adapt(self._history, record, job.feed, self._learners)
            job.normal_until = record.normal_until
            job.runner = self._new_runner(job.feed, record)
        runner = job.runner
        is_busy = runner.step(self._fitter)
        has_nothing_to_store = runner.is_drained or runner.reader.problem is not None
        if has_nothing_to_store or runner.record.images > (job.unstored_after or 0):
            job.unstored_after = None
        return is_busy

    def _check_for_silence(self) -> None:
        """If any feed has fallen silent, open an incident for it and for those that are about to."""
        if any(runner.intake.is_overdue() for runner in self._runners):
            silent = [each for each in self._runners if each.intake.is_overdue(_NEARLY_OVERDUE)]
            self._open_silences(silent)

    def _open_silences(self, runners: list[FeedRunner]) -> None:
        try:
            with self._history.transaction():
                for runner in runners:
                    runner.intake.open_silence()
        except HistoryError:  # The runners take incidents for open that the history lacks.
            for job in self._jobs.values():
                if job.runner in runners:
                    job.stop()
            raise

    def _carry_out(self, request: Request) -> str:
        job = self._jobs.get(request.feed)
        if job and job.runner and job.runner.is_fitting and request.action == ACCEPT:
            # The fit has left out the frames of the open incidents.
            raise ValueError(
                f"Expected a feed that can take a new view, but {job.runner.record.name} is being fitted. "
                "Try again in a minute."
            )
        answer = action_requests.carry_out(self._history, request)
        if job and request.action != actions.ACKNOWLEDGE:
            job.stop()
            job.restart_at = 0.0
        return answer

    def _new_runner(self, feed: Feed, record: FeedRecord) -> FeedRunner:
        learner = self._learners.get(self._history, record.network)
        reader: FrameReader
        if feed.address.is_url:
            reader = StreamReader(feed.address.source, record, feed.options)
        else:
            reader = FolderReader(feed.address.source, self._history, record, feed.options)
        try:
            return FeedRunner(record, reader, self._history, learner, feed.options, self._remote)
        except BaseException:
            reader.close()
            raise

    def _note_breakdown(self, feed_id: int, job: _Job, error: Exception) -> None:
        record = self._stored(feed_id)
        job.note_failure(record.images)
        cause = failures.in_words(error)
        record.note = f"It is not being tested: {cause}"
        LOG.error("%s: %s", record.name, record.note)
        if record.status == "normal":
            record.status = "unknown"
        with self._history.transaction():
            self._history.feeds.save(record)
            if job.failures >= _LASTING_FAILURES:
                zone = job.feed.options.timezone
                failures.open_incident(self._history, record, BROKEN, cause, zone)
