"""Matching the feeds of a plan with those of the history, whose names and options may have changed."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..images.video import is_video_file
from ..store.history import FeedRecord, History
from . import relearning
from .addresses import Address
from .learners import Learners
from .log import LOG
from .options import DEFAULT_SPAN, Feed, Span

_WAITS = (
    "Its new ignored areas or model wait until its incident is over, since it has no earlier images to learn "
    "from. To learn it as it is now, accept it or learn it again."
)


def record_of(
    history: History, address: Address, planned: Sequence[Address], may_add: bool
) -> FeedRecord | None:
    """Return the feed that an address stands for, or None if it is to be left out.

    If both names of a renamed feed are `planned`, the feed goes with the source that it has had.
    """
    record = history.feeds.given_as(address.name)
    if record is not None:
        # The rival is the planned address that bears the feed's other name, old or new.
        other_names = {record.name, record.given_name} - {address.name}
        rival = next((each for each in planned if each.name in other_names), None)
        has_its_source = address.source_tag == record.source_tag
        rival_has_its_source = rival is not None and rival.source_tag == record.source_tag
        if address.name == record.name:
            if rival_has_its_source and not has_its_source:
                LOG.warning("%s is the new name of %s, so its source is left out.", address, rival)
                return None
            record.given_name = None  # The plan uses the present name, so any old one is free.
            return record
        if rival is None or (has_its_source and not rival_has_its_source):
            return record
    return history.feeds.get_or_add(address.name) if may_add else None


def adapt(history: History, record: FeedRecord, feed: Feed, learners: Learners) -> bool:
    """Bring a feed's record into line with its options. It learns again if its reference cannot serve.

    It returns False if that must wait until the feed's incident is over.
    """
    options = feed.options
    areas = record.ignored_areas if options.ignore is None else options.ignore
    network = learners.number_for(feed, record)
    change = None
    if set(areas) != set(record.ignored_areas) and record.images > 0:
        change = "ignored areas have"
    elif network != record.network and record.learnt_until is not None:
        change = "model or detector has"

    is_adapted = True
    with history.transaction():
        if change and options.detector:
            # With a detector nothing is learnt, so a fault that still stands is found again.
            relearning.relearn(history, record)
        elif change:
            span = options.learn or _default_span(record, feed.address)
            is_adapted = relearning.relearn_on_normal_frames(history, record, span, options.fps)
        if is_adapted:
            record.network = learners.number_for(feed, record)
            record.ignored = json.dumps(areas)
            if record.left_out == _WAITS:
                record.left_out = None
        else:
            record.left_out = _WAITS
        record.timezone = str(options.timezone) if options.timezone else None
        history.feeds.save(record)
    if not is_adapted:
        LOG.warning("%s: %s", record.name, _WAITS)
    elif change:
        LOG.warning("%s: Its %s changed, so it is learnt again.", record.name, change)
    return is_adapted


def _default_span(record: FeedRecord, address: Address) -> Span:
    """Return how much a feed learns with no `--learn`. Of one video file, that is as much as before."""
    is_one_video = not address.is_url and is_video_file(address.source)
    if is_one_video and record.learnt_until and record.first_time:
        return Span(seconds=record.learnt_until - record.first_time)
    return DEFAULT_SPAN
