"""Reading the frames of a stream, a recording or a snapshot at a URL."""

from __future__ import annotations

import errno
import io
import os
import threading
import time
from typing import Any

from ..images import times
from ..images.decoding import as_picture, duration, open_container, pyav, reason, sampled
from ..images.files import count_values
from ..images.held import EncodedPicture
from ..store.history import FeedRecord
from . import certificates
from .frame_queue import FrameQueue
from .frames import Frame, FrameReader
from .http_camera import HttpCamera
from .options import DEFAULT_FPS, Options
from .sampling import Sampling, asked_fps

_TIMEOUT = 15.0  # Seconds without a picture, after which a connection counts as lost.
# Seconds before reconnecting. The wait doubles while connections keep failing.
_FIRST_WAIT = 1.0
_LONGEST_WAIT = 30.0
_TRIES_WITH_ONCE = 3  # With `--once`, this many connections may fail.
# Seconds. Anything shorter counts as live, since FFmpeg gives a single picture the length of one frame.
_SHORTEST_RECORDING = 0.1
# Seconds for which a live frame waits for room, since a camera does not wait.
_QUEUE_TIMEOUT = 1.0
_FRAMES_WITH_ONCE = 12  # With `--once`, this many are taken from a live stream.
# RTSP comes over TCP, which loses no packet, unless the camera offers only UDP.
_OPTIONS = {"rtsp_flags": "prefer_tcp"}


class StreamReader(FrameReader):
    """Reads a URL in a thread of its own, and connects again whenever the connection ends.

    A live stream's frames get the time at which they arrive. A URL that gives one picture is asked again for
    each frame. A recording is read to its end, and goes on from the feed's `offset` after a restart. But if
    the feed has been live, a recording is only what its encoder has left behind, and is not read.

    Parameters
    ----------
    url : str
        An HTTP address, or anything that FFmpeg reads. It may hold a password, and is never shown.
    feed : FeedRecord
        The feed's record, whose `dropped` and `offset` the reader keeps up to date.
    options : Options
    """

    def __init__(self, url: str, feed: FeedRecord, options: Options) -> None:
        self.fps = options.fps or DEFAULT_FPS
        self.is_live = True  # Until the URL turns out to be a recording.
        self._url = url
        self._authorities = certificates.authorities_for(url, options.check_certificate)
        self._is_checked = self._authorities is not None and certificates.uses_tls(url)
        is_http = url.lower().startswith("http")
        self._camera = HttpCamera(url, _TIMEOUT, self._authorities) if is_http else None
        self._options = options
        self._feed = feed
        self._frames = FrameQueue()
        self._closed = threading.Event()
        self._dropped_before = feed.dropped
        self._recording_start = self._now()
        if feed.last_time is not None and feed.offset >= 0:
            self._recording_start = feed.last_time - feed.offset
        # The reading thread changes these, and never changes the feed's record.
        self._has_been_live = feed.images > 0 and feed.offset < 0
        self._received = 0
        self._dropped = 0
        self._offset = feed.offset
        self._thread = threading.Thread(
            target=self._follow, name=f"stream of {feed.name}", daemon=True
        )
        self._thread.start()

    @property
    def is_drained(self) -> bool:
        """Whether reading has ended, and every frame has been taken."""
        return not self._thread.is_alive() and not self._frames

    def take(self, count: int) -> list[Frame]:
        """Return the frames that have come, and count those that were dropped."""
        self._feed.dropped = self._dropped_before + self._dropped
        return self._frames.take(count)

    def mark_read(self, frame: Frame) -> None:
        """Record how far a recording has been read, and count a picture that was of no use."""
        if frame.picture is None:
            self._dropped_before += 1
            self._feed.dropped += 1
        self._feed.offset = -1.0 if frame.offset is None else frame.offset

    def close(self) -> None:
        """Tell the reading thread to stop."""
        self._closed.set()

    @property
    def _is_done(self) -> bool:
        """Whether the reader has been closed or, with `--once`, has had enough frames of a live stream."""
        if self._closed.is_set():
            return True
        return self._options.once and self.is_live and self._received >= _FRAMES_WITH_ONCE

    def _follow(self) -> None:
        """Read the URL again and again, until the reader is closed or, with `--once`, has finished."""
        wait = _FIRST_WAIT
        failures = 0
        while not self._is_done:
            began = time.monotonic()
            received_before = self._received
            try:
                has_ended = self._read_connection()
            except Exception as error:  # Whatever it was, the camera may come back.
                self.problem = f"The stream cannot be read: {reason(error)}."
            else:
                is_snapshot = self.is_live and self._received == received_before + 1
                if is_snapshot:
                    wait = _FIRST_WAIT
                    self._closed.wait(began + 1 / self.fps - time.monotonic())
                    continue
                if self._is_done or (has_ended and self._options.once):
                    break
                if not has_ended:
                    self.problem = "The stream ended."
            failures += 1
            if self._options.once and failures == _TRIES_WITH_ONCE:
                break
            has_worked = self._received > received_before and time.monotonic() - began > _TIMEOUT
            if has_worked:
                wait = _FIRST_WAIT
            self._closed.wait(wait)
            wait = min(2 * wait, _LONGEST_WAIT)
        if self._camera is not None:
            self._camera.close()

    def _read_connection(self) -> bool:
        """Connect, and read for as long as frames come. Return whether a recording was read to its end."""
        if self._is_checked and not os.path.exists(str(self._authorities)):
            raise OSError(0, f"The file of trusted certificates, {self._authorities}, is missing")
        if self._camera is not None:
            with self._camera.ask() as answer:
                if answer.is_multipart:
                    with open_container(answer, mode="r", format="mpjpeg") as container:
                        return self._read_video(container)
                picture = answer.picture(_TIMEOUT)
            if picture is not None:
                self._take_snapshot(picture)
                return False
        with self._open_with_ffmpeg() as container:
            return self._read_video(container)

    def _open_with_ffmpeg(self) -> Any:
        """Connect to the URL with FFmpeg, and return PyAV's container."""
        options = _OPTIONS | certificates.ffmpeg_options(self._authorities)
        try:
            return open_container(self._url, timeout=_TIMEOUT, options=options)
        except OSError as error:
            # FFmpeg has no error of its own for a certificate that it refuses.
            if self._is_checked and error.errno == errno.EIO:
                cause = f"{error.strerror}, as when its certificate is refused"
                raise OSError(0, f"{cause}. {certificates.ADVICE}") from None
            raise
        except pyav().InvalidDataError as error:
            if certificates.uses_tls(self._url) and ".m3u8" in self._url:
                raise OSError(0, f"{error.strerror}. {certificates.HLS_ADVICE}") from None
            raise

    def _take_snapshot(self, picture: EncodedPicture) -> None:
        try:
            count_values(picture)  # It raises if the picture cannot be opened.
        except ValueError as error:
            self._dropped += 1
            raise OSError(0, f"Its picture is broken, as {error.__cause__ or error}") from None
        if not self._feed.has_video_snapshots:
            self._take_live(picture)
            return
        # An earlier release learnt this feed from snapshots that FFmpeg decoded, to slightly other pixels.
        with open_container(io.BytesIO(picture.data)) as container:
            self._take_live(as_picture(next(container.decode(video=0))))

    def _read_video(self, container: Any) -> bool:
        """Read a live stream or a recording. Return whether it was a recording, and was read to its end."""
        length = duration(container)
        if length < _SHORTEST_RECORDING:
            sampling = Sampling.of_stream(asked_fps(self._feed, self._options))._asdict()
            for _, picture in sampled(container, skip_broken=True, patience=_TIMEOUT, **sampling):
                self._take_live(picture)
                if self._is_done:
                    break
            return False
        if self._has_been_live:  # This recording is only what the stream's encoder has left behind.
            return False
        return self._read_recording(container, length)

    def _take_live(self, picture: Any) -> None:
        self.is_live = self._has_been_live = True
        self._put(Frame(picture, self._now()), may_drop=not self._options.once)

    def _read_recording(self, container: Any, length: float) -> bool:
        self.is_live = False
        self.problem = None
        fps, key_gap = Sampling.of_recording(asked_fps(self._feed, self._options), length)
        pictures = sampled(container, fps, self._offset, skip_broken=True, longest_key_gap=key_gap)
        for offset, picture in pictures:
            self._put(Frame(picture, self._recording_start + offset, offset=offset), may_drop=False)
            self._offset = offset
            if self._is_done:
                break
        # The last frame that is sampled lies a little before the end. Further off, the download was cut.
        return self._offset >= length - max(2 / fps, 1) - (key_gap or 0)

    def _put(self, frame: Frame, may_drop: bool) -> None:
        """Queue a frame. If there is no room, wait for it, or drop the frame and count that."""
        self.problem = None
        self._received += 1
        while not self._closed.is_set() and not self._frames.put(frame, _QUEUE_TIMEOUT):
            if may_drop:
                self._dropped += 1
                return

    def _now(self) -> float:
        return times.from_timestamp(time.time(), self._options.timezone)
