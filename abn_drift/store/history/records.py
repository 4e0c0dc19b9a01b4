"""The records that the history takes and gives. Their fields are named as its columns are.

There are two clocks. *Feed time* is in seconds since 1970 on the camera's own clock, as `images.times`
gives it. *Unix time* is this machine's `time.time()`. A field called `feed` holds a feed's id.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any

Box = tuple[float, float, float, float]  # Left, top, right and bottom, as fractions of the frame.

SILENT = "silent"  # The key and the cause of the incident of a feed that sends nothing.
BROKEN = "error"  # The key of the incident of a feed whose steps keep failing, and its cause.
UNLEARNT = "unlearnt"  # The key of the incident of a feed whose frames could not be learnt.
PRINTED = "stdout"  # The target of the announcements that `watch` prints.
OPENED = "opened"  # The event of an announcement that an incident has opened.
ENDED = "ended"  # The event of an announcement that an incident has ended.
REMINDER = "reminder"  # The event of an announcement that an incident is still open.
ACCEPT = "accept"  # The action of a request that names none.


@dataclass
class FeedRecord:
    """The counters and times of one feed.

    It is the only record that changes. The feed's runner updates it as frames come, and saves it in the
    transaction that counts them.

    Attributes
    ----------
    id : int
    name : str
    status : str
        The status that the feed's session last gave.
    note : str or None
        What is wrong with the feed's source at present.
    shortfall : str or None
        Why the feed could not be learnt, or was learnt from too little.
    images, dropped, incidents : int
        How many images were ever taken, frames dropped and incidents opened.
    first_time : float or None
        The feed time from which the span of learning counts: that of the first image, moved on by
        any outage while the feed was being learnt. It starts afresh when the feed is learnt again.
    learnt_until : float or None
        The feed time of the last image that was learnt. It is None while the feed is being learnt.
    last_time : float or None
        The feed time of the latest image.
    kept_from : float or None
        Incidents that ended before this feed time are removed, and so are earlier readings.
    arrived_at : float or None
        The Unix time at which the latest image was taken in.
    longest_gap, usual_gap : float
        The longest and the second longest gap between images, in seconds.
    stride : int
        One in so many images is kept as a training frame.
    offset : float
        How many seconds of a recording at a URL have been read, or -1 if none.
    is_watched : bool
        Whether the last `watch` was given this feed.
    left_out : str or None
        A sentence on the frames that were not learnt from.
    learnt_span : str or None
        The `--learn` under which it was learnt.
    address_tag : str or None
        Tells its URL from others that give the same name. See `watch.addresses.Address`.
    has_video_snapshots : bool
        Whether its snapshots are decoded as video, because it has learnt them so.
    given_name : str or None
        The name under which `watch` is given the feed's source, if the feed has since been renamed.
    key_frames_since : float or None
        The feed time since which it has been tested on key frames, or 0 if it was learnt from them too.
    takes_all_frames : bool
        Whether its key frames have proved unlike its reference, so that all frames are decoded.
    source_tag : str or None
        A short hash of the source that it last had.
    normal_until : float or None
        The feed time of the last frame that has been taken for normal, by its tests or by the user.
    timezone : str or None
        The zone of the camera's clock, if that is stated.
    network : int
        The number of its network among those of the state folder.
    ignored : str
        The `ignored_areas`, as JSON.
    accepted_views : int
        How many views have been accepted since it was learnt.
    images_before_learning : int
        How many of its `images` are no part of its latest learning.
    chosen_since, chosen_until : float or None
        The feed times between which it is being learnt again, as far as they were chosen.
    """

    id: int
    name: str
    status: str
    note: str | None
    shortfall: str | None
    images: int
    dropped: int
    incidents: int
    first_time: float | None
    learnt_until: float | None
    last_time: float | None
    kept_from: float | None
    arrived_at: float | None
    longest_gap: float
    usual_gap: float
    stride: int
    offset: float
    is_watched: bool
    left_out: str | None
    learnt_span: str | None
    address_tag: str | None
    has_video_snapshots: bool
    given_name: str | None
    key_frames_since: float | None
    takes_all_frames: bool
    source_tag: str | None
    normal_until: float | None
    timezone: str | None
    network: int
    ignored: str
    accepted_views: int
    images_before_learning: int
    chosen_since: float | None
    chosen_until: float | None

    @property
    def ignored_areas(self) -> tuple[Box, ...]:
        """The parts of the frame that the feed is learnt and tested without."""
        return tuple(map(tuple, json.loads(self.ignored)))  # type: ignore[arg-type]

    @property
    def images_of_learning(self) -> int:
        """While the feed is being learnt, how many images that has taken in so far."""
        return self.images - self.images_before_learning


@dataclass(frozen=True)
class FileRecord:
    """An image or a video in a watched folder.

    Attributes
    ----------
    feed : int
    name : bytes
        Its path within the folder, in the file system's encoding.
    size, modified, checksum : int, float, int
        Its bytes, the Unix time of its last change and a checksum of its middle.
    seen : float
        The Unix time at which it was first found with this size and time of change.
    time : float
        The feed time of the image, or of the video's start.
    offset : float
        How many seconds of a video have been read, or -1 if none.
    is_done : bool
        Whether it has been read to its end, or skipped.
    problem : str or None
        Why it was skipped.
    digest : int or None
        A checksum of an image's whole content.
    is_dated : bool
        Whether its name or content states its `time`, which a copy of it then has too.
    missing_since : float or None
        The Unix time since which it has been gone or out of reach.
    """

    feed: int
    name: bytes
    size: int
    modified: float
    checksum: int
    seen: float
    time: float
    offset: float = -1.0
    is_done: bool = False
    problem: str | None = None
    digest: int | None = None
    is_dated: bool = True
    missing_since: float | None = None


@dataclass(frozen=True)
class TrainingFrame:
    """A frame that waits to be learnt: its `number` in the feed, its feed `time` and its `file`'s name."""

    feed: int
    number: int
    time: float
    file: str


@dataclass(frozen=True)
class Thumbnail:
    """A small JPEG of the frame at a feed `time`.

    Its `owner` is an incident's id, or the name of one of the feed's own series. Each `slot` of an owner
    holds one thumbnail.
    """

    feed: int
    owner: str
    slot: int
    time: float
    jpeg: bytes


@dataclass(frozen=True)
class Reading:
    """The `value` of one reading over the period that ends at a feed `time`, and its usual range."""

    feed: int
    time: float
    name: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Stretch:
    """The feed times between which a feed's images kept coming, and what was done with them.

    Its `state` is "learning", "tested" or "untested".
    """

    feed: int
    start: float
    end: float
    state: str


@dataclass(frozen=True)
class IncidentDescription:
    """What the user is told of an incident. The fields are those of `abn-drift history --json`.

    `marks` says what to show on its pictures. It is the JSON of a `recording.marks.Marks`.
    """

    status: str
    cause_kind: str
    cause: str
    action: str
    harm: str
    harm_level: str
    marks: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Incident(IncidentDescription):
    """A stretch of time in which a feed was not normal.

    Attributes
    ----------
    id : str
        The name by which the user knows it.
    feed : int
    feed_name : str
    key : str
        Its name among the feed's open incidents: the session's number for it, or a key such as `SILENT`.
    start, noticed : float
        The feed times at which it began and at which it was opened.
    end : float or None
        The feed time at which it ended. It is None while the incident is open.
    accepted : bool
        Whether it ended because the user accepted the view.
    view : int or None
        The number of the view that was then accepted, from 1, or 0 for one that took the place of what the
        feed was learning. It is -1 if version 1 did not count it, and None once the feed has been learnt
        again.
    is_relearnt : bool
        Whether it ended because the feed is learnt again.
    is_acknowledged : bool
        Whether the user has said that no reminders are needed.
    """

    id: str
    feed: int
    feed_name: str
    key: str
    start: float
    noticed: float
    end: float | None
    accepted: bool
    view: int | None
    is_relearnt: bool
    is_acknowledged: bool

    @property
    def is_of_picture(self) -> bool:
        """Whether the feed's session opened it, for what the images show."""
        return self.key.isdecimal()

    @property
    def needs_reminders(self) -> bool:
        """Whether it is recalled once a day. A change that is no fault can wait."""
        return self.end is None and self.status != "changed" and not self.is_acknowledged


@dataclass(frozen=True)
class Announcement:
    """News of an incident that waits to be sent to one target.

    Attributes
    ----------
    id : int
    incident : str
        The incident's id.
    event : str
        `OPENED`, `REMINDER` or `ENDED`.
    target : str
        `PRINTED`, or a name for a `--notify` URL that holds no password.
    attempts : int
        How often sending it has failed.
    due : float
        The Unix time before which it is not tried again. It is infinite if the target gave no answer, and
        so may have it.
    reason : str or None
        Why the last attempt failed.
    """

    id: int
    incident: str
    event: str
    target: str
    attempts: int
    due: float
    reason: str | None

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the target gave no answer, so that it may have arrived and is not sent again."""
        return self.due == math.inf


@dataclass(frozen=True)
class Request:
    """A request for an `action` on a feed, such as `ACCEPT`, with its `arguments` as JSON.

    Its `answer` is None while it waits. If it `is_refused`, the answer says why.
    """

    id: int
    feed: int
    action: str
    arguments: str
    answer: str | None
    is_refused: bool

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments, by name."""
        return json.loads(self.arguments)
