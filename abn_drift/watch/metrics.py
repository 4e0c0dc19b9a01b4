"""Prometheus metrics, which are read from the history at each scrape."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..store.history import History, Reading
from .summary import STATES, FeedSummary, summarise_feeds


class _FeedMetric(NamedTuple):
    """A metric that has one value for each feed."""

    kind: type[CounterMetricFamily] | type[GaugeMetricFamily]
    name: str
    meaning: str
    value_of: Callable[[FeedSummary], float]


_FEED_METRICS = (
    _FeedMetric(
        CounterMetricFamily, "abn_drift_images", "Images taken", lambda feed: feed.record.images
    ),
    _FeedMetric(
        CounterMetricFamily,
        "abn_drift_dropped_frames",
        "A stream's sampled frames that found no room, or were broken",
        lambda feed: feed.record.dropped,
    ),
    _FeedMetric(
        CounterMetricFamily,
        "abn_drift_incidents",
        "Incidents opened",
        lambda feed: feed.record.incidents,
    ),
    _FeedMetric(
        GaugeMetricFamily,
        "abn_drift_open_incidents",
        "Incidents that have not ended",
        lambda feed: len(feed.open_incidents),
    ),
    _FeedMetric(
        GaugeMetricFamily,
        "abn_drift_unreadable_files",
        "Files that were skipped, and are still there",
        lambda feed: feed.unreadable_files,
    ),
    _FeedMetric(
        GaugeMetricFamily,
        "abn_drift_last_image_timestamp_seconds",
        "When the last image was taken in",
        lambda feed: feed.record.arrived_at or 0,
    ),
)


@contextmanager
def serving(
    folder: Path, host: str, port: int, is_storage_failing: Callable[[], bool]
) -> Iterator[None]:
    """Serve a state folder's metrics from a thread, until the block ends."""
    registry = CollectorRegistry()
    registry.register(_HistoryCollector(folder, is_storage_failing))  # type: ignore[arg-type]
    server, _ = start_http_server(port, host, registry)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _HistoryCollector:
    """Opens the history for each scrape, since each is answered in a thread of its own."""

    def __init__(self, folder: Path, is_storage_failing: Callable[[], bool]) -> None:
        self._folder = folder
        self._is_storage_failing = is_storage_failing

    def collect(self) -> Iterator[Metric]:
        with History(self._folder) as history, history.snapshot():
            feeds = summarise_feeds(history)
            readings = {feed.record.name: history.readings.latest(feed.record.id) for feed in feeds}
            unsent = history.outbox.count_waiting()
            unconfirmed = sum(1 for each in history.outbox.failed() if each.is_unconfirmed)
        for metric in _FEED_METRICS:
            family = metric.kind(metric.name, metric.meaning, labels=["feed"])
            for feed in feeds:
                family.add_metric([feed.record.name], metric.value_of(feed))
            yield family
        yield _states(feeds)
        yield from _readings(readings)
        yield GaugeMetricFamily("abn_drift_unsent_announcements", "Those that wait", unsent)
        yield GaugeMetricFamily(
            "abn_drift_unconfirmed_announcements", "Those that got no answer", unconfirmed
        )
        yield GaugeMetricFamily(
            "abn_drift_storage_failing",
            "1 while the state folder cannot be written",
            float(self._is_storage_failing()),
        )


def _readings(by_feed: dict[str, list[Reading]]) -> Iterator[Metric]:
    for suffix, field, meaning in (
        ("", "value", "The reading of the feed's last period"),
        ("_low", "low", "The low end of its usual range"),
        ("_high", "high", "The high end of its usual range"),
    ):
        family = GaugeMetricFamily(
            f"abn_drift_reading{suffix}", meaning, labels=["feed", "reading"]
        )
        for feed, readings in by_feed.items():
            for reading in readings:
                if (value := getattr(reading, field)) is not None:
                    family.add_metric([feed, reading.name], value)
        yield family


def _states(feeds: list[FeedSummary]) -> Metric:
    family = GaugeMetricFamily(
        "abn_drift_state", "1 for the feed's state", labels=["feed", "state"]
    )
    for feed in feeds:
        for state in STATES:
            family.add_metric([feed.record.name, state], 1 if state == feed.state else 0)
    return family
