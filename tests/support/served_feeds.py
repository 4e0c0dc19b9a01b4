"""A served feed without a server. Importing this needs the extra `serve`."""

from abn_drift.cd.loading import load_core
from abn_drift.serving.frames import OnlineFeed
from abn_drift.serving.metrics import ModelMetrics
from abn_drift.serving.settings import RuntimeSettings
from abn_drift.serving.windows import BatchFeed
from abn_drift.store import streams, windows


def open_feed(saved, state, settings):
    """Return the feed of a saved detector, which goes on from any state in the folder `state`."""
    state.mkdir(exist_ok=True)
    detector, stream = load_core(saved)
    metrics = ModelMetrics("feed", "", is_online=stream is not None)
    if stream is None:
        return BatchFeed(detector, state / windows.file_name(detector), settings, metrics)
    return OnlineFeed(detector, stream, state / streams.file_name(stream), settings, metrics)


def open_released_feed(saved, state):
    """Return a feed with the settings of the fixtures' server, under which it keeps its recent images."""
    return open_feed(saved, state, RuntimeSettings(batch_size=20, allow_accept=True))


def send(feed, x):
    return feed.take(feed.observe(x))
