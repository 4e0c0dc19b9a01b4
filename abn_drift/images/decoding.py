"""Decoding and sampling the frames of a video or a stream, with PyAV."""

from __future__ import annotations

import errno
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from .held import DeepFrame

# From this version on, which needs Python 3.11, PyAV takes any metadata, and refuses `metadata_errors`.
_FIRST_LENIENT_PYAV = 19
_DEFAULT_FRAME_RATE = 25  # Frames a second, as FFmpeg assumes where a stream states none.
# In seconds. Frames may come a little out of order, but a longer step back is a restarted clock.
_MAX_STEP_BACK = 1
_ROUNDING = 1e-6  # It keeps a frame at the very start of an interval out of the one before.
_DEPTHS = (9, 10, 12, 14, 16)  # Those over 8 bits that FFmpeg converts to.

TimedFrame = tuple[float, Any]  # Some seconds, and a frame.


def pyav() -> Any:
    """Import PyAV, or say how to install it."""
    try:
        import av
    except ImportError:
        raise ImportError("Video needs PyAV. Install abn-drift with the extra [watch].") from None
    return av


def open_container(source: Any, **arguments: Any) -> Any:
    """Call `av.open`, so that it takes a source whose metadata are not UTF-8."""
    av = pyav()
    if int(av.__version__.split(".")[0]) < _FIRST_LENIENT_PYAV:
        arguments["metadata_errors"] = "ignore"
    return av.open(source, **arguments)


def reason(error: Exception) -> str:
    """Describe an error of PyAV's without the video's address, which may hold a password."""
    return str(getattr(error, "strerror", None) or "it has no video stream")


def duration(container: Any) -> float:
    """Return the seconds that an open video says it lasts, which are 0 for a live or a raw stream."""
    microseconds = container.duration or 0
    return max(microseconds, 0) / 1e6


def frame_rate(stream: Any) -> float:
    """Return a stream's frames a second. A raw stream has no timestamps, and only its header tells."""
    stated = stream.guessed_rate if stream.start_time is None else stream.average_rate
    return float(stated or stream.guessed_rate or _DEFAULT_FRAME_RATE)


def sampled(
    container: Any,
    fps: float | None,
    after: float = -1.0,
    skip_broken: bool = False,
    patience: float | None = None,
) -> Iterator[TimedFrame]:
    """Yield the first frame of each interval of 1 / `fps` seconds.

    Parameters
    ----------
    container : av.container.InputContainer
    fps : float or None
        None takes every frame.
    after : float
        The offset of the last frame that was taken already. Decoding resumes at the key frame before it.
    skip_broken : bool
        Whether to skip data that cannot be decoded. By default it raises.
    patience : float, optional
        For a live stream, the seconds without a picture after which it raises a `TimeoutError`, even if
        sound still comes. Its intervals also keep up with this machine's clock, since Motion JPEG has no
        timestamps, and FFmpeg assumes 25 frames a second for it.

    Yields
    ------
    offset : float
        Seconds from the start of the video.
    picture : PIL image or DeepFrame
        The frame, upright.
    """

    def interval_of(seconds: float) -> float:
        return math.floor(seconds * fps + _ROUNDING) if fps else seconds

    stream = container.streams.video[0]
    stream.codec_context.thread_type = "AUTO"
    stamped = _stamped_frames(container, stream, after, skip_broken, patience)
    last_taken = interval_of(after)
    began = time.monotonic()
    for offset, frame in running_on(stamped, 1 / frame_rate(stream)):
        elapsed = max(offset, time.monotonic() - began) if patience else offset
        if interval_of(elapsed) > last_taken:
            last_taken = interval_of(elapsed)
            yield offset, as_picture(frame)


def running_on(frames: Iterable[TimedFrame], step: float) -> Iterator[TimedFrame]:
    """Mend the timestamps of frames that usually lie `step` seconds apart.

    A frame whose timestamp leaps waits for the next. If that one is back in line, the leap was an error, and
    moves nothing else. If not, a leap forward is a gap, and a leap back is a clock that has restarted.
    """
    shift = 0.0
    last: float | None = None
    leapt: TimedFrame | None = None
    for stamp, frame in frames:
        if leapt is not None:
            assert last is not None
            time_of_leap = leapt[0] + shift
            next_is_in_line = last <= stamp + shift
            lies_between = last <= time_of_leap <= stamp + shift + _MAX_STEP_BACK
            if next_is_in_line and not lies_between:
                time_of_leap = min(last + step, stamp + shift)
            elif time_of_leap < last:
                time_of_leap = last + step
                shift = time_of_leap - leapt[0]
            yield time_of_leap, leapt[1]
            last, leapt = time_of_leap, None
        since_last = 0 if last is None else stamp + shift - last
        if not -_MAX_STEP_BACK <= since_last <= step + _MAX_STEP_BACK:
            leapt = stamp, frame
            continue
        last = stamp + shift
        yield last, frame
    if leapt is not None:
        assert last is not None
        yield max(leapt[0] + shift, last + step), leapt[1]


def as_picture(frame: Any) -> Image.Image | DeepFrame:
    """Convert a frame of PyAV's to an upright picture."""
    # PyAV's `to_image` gives the same pixels, but more slowly.
    image = Image.fromarray(_upright(frame.to_ndarray(format="rgb24"), frame))
    components = frame.format.components
    bits = components[0].bits
    if bits <= 8:
        return image
    colours = "gray" if len(components) <= 2 and not frame.format.is_bayer else "gbrp"
    depth = bits if bits in _DEPTHS else _DEPTHS[-1]
    deep = frame.reformat(format=f"{colours}{depth}le")
    planes = [
        np.frombuffer(plane, "<u2").reshape(frame.height, -1)[:, : frame.width]
        for plane in deep.planes
    ]
    if colours == "gray":
        return DeepFrame(_upright(planes[0], frame).copy(), image)
    green, blue, red = planes
    return DeepFrame(_upright(np.dstack([red, green, blue]), frame).copy(), image)


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """Turn and mirror pixels as the frame's display matrix says, to the nearest right angle."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # The matrix takes a pixel (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    across, down = a, d
    if abs(b) > abs(a):
        pixels = pixels.swapaxes(0, 1)
        across, down = c, b
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _stamped_frames(
    container: Any, stream: Any, after: float, skip_broken: bool, patience: float | None
) -> Iterator[TimedFrame]:
    """Yield the frames from the last key frame up to `after`, with their timestamps from the start."""
    rate = frame_rate(stream)
    origin = float((stream.start_time or 0) * stream.time_base)
    index = 0
    if stream.start_time is not None and 0 < after <= duration(container):
        _seek(container, stream, origin + after)
    packets = _packets(container, stream, patience)
    if stream.start_time is None and after > 0:
        index, packets = _from_key_frame(packets, int(after * rate))
    for packet in packets:
        try:
            frames = packet.decode()
        except pyav().InvalidDataError:
            if skip_broken:
                continue
            raise
        for frame in frames:
            yield (index / rate if frame.time is None else frame.time - origin), frame
            index += 1


def _seek(container: Any, stream: Any, seconds: float) -> None:
    """Move to a key frame at or before a timestamp, or stay at the start if the format cannot.

    A format with no index lands between key frames, so it is tried again from further back.
    """
    margin = 0.0
    with suppress(pyav().FFmpegError):
        while True:
            target = max(int((seconds - margin) / stream.time_base), stream.start_time)
            container.seek(target, stream=stream)
            key = next((each for each in container.demux(stream) if each.is_keyframe), None)
            is_before = (
                key is not None and key.pts is not None and key.pts * stream.time_base <= seconds
            )
            if is_before or target == stream.start_time:
                container.seek(target, stream=stream)
                return
            margin = max(2 * margin, 1)


def _packets(container: Any, stream: Any, patience: float | None) -> Iterator[Any]:
    last_picture = time.monotonic()
    for packet in container.demux() if patience else container.demux(stream):
        if packet.stream.index == stream.index:
            yield packet
            last_picture = time.monotonic()
        elif patience and time.monotonic() - last_picture > patience:
            raise TimeoutError(errno.ETIMEDOUT, "It sends no more pictures")


def _from_key_frame(packets: Iterator[Any], number: int) -> tuple[int, Iterator[Any]]:
    """Pass over a raw stream's packets, undecoded, up to the last key frame at or before a frame's number.

    Returns the number of that key frame, and the packets from it on.
    """
    first = 0
    since_key_frame: list[Any] = []
    for index, packet in zip(range(number + 1), packets):
        if packet.is_keyframe:
            first, since_key_frame = index, []
        since_key_frame.append(packet)
    return first, chain(since_key_frame, packets)
