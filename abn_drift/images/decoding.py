"""Decoding and sampling the frames of a video or a stream, with PyAV."""

from __future__ import annotations

import errno
import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from .held import DecodedFrame, DeepFrame
from .key_frames import KeyFrame, KeyPackets, TimedPacket, decode_alone

# From this version on, which needs Python 3.11, PyAV takes any metadata, and refuses `metadata_errors`.
_FIRST_LENIENT_PYAV = 19
_DEFAULT_FRAME_RATE = 25  # Frames a second, as FFmpeg assumes where a stream states none.
# In seconds. Frames may come a little out of order, but a longer step back is a restarted clock.
_MAX_STEP_BACK = 1
_ROUNDING = 1e-6  # It keeps a frame at the very start of an interval out of the one before.
_DEPTHS = (9, 10, 12, 14, 16)  # Those over 8 bits that FFmpeg converts to.
# One key frame that gives no picture is broken. So many in a row only begin a gradual refresh.
_FAILURES_OF_KEY_FRAMES = 2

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
    longest_key_gap: float | None = None,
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
    longest_key_gap : float, optional
        If it is given, only key frames are decoded. Once they lie more seconds apart, all frames are.

    Yields
    ------
    offset : float
        Seconds from the start of the video.
    picture : DecodedFrame or DeepFrame
        The frame, upright.
    """
    stream = container.streams.video[0]
    # Threads on whole frames would each hold their own, for every one of many cameras.
    stream.codec_context.thread_type = "SLICE" if patience and longest_key_gap else "AUTO"
    intervals = _Intervals(fps, after, is_live=patience is not None)
    packets = _stamped_packets(container, stream, after, patience)
    shift = 0.0
    if longest_key_gap:
        keys = KeyPackets(packets, longest_key_gap)
        shift = yield from _sampled_key_frames(keys, longest_key_gap, intervals)
        packets = keys.rest()
    for offset, frame in running_on(_frames(packets, stream, skip_broken), 1 / frame_rate(stream)):
        if intervals.takes(offset + shift):
            yield offset + shift, as_picture(frame)


def key_frame_of(picture: Any) -> KeyFrame | None:
    """Return the key frame that gives a picture of `sampled` again, or None if there is none."""
    return picture.key_frame if isinstance(picture, DecodedFrame) else None


class _Intervals:
    """Picks the first frame of each interval of 1 / `fps` seconds, from the offset `after` on."""

    def __init__(self, fps: float | None, after: float, is_live: bool) -> None:
        self._fps = fps
        self._last = self._number(after)
        self._began = time.monotonic() if is_live else math.inf

    def takes(self, offset: float) -> bool:
        number = self._number(max(offset, time.monotonic() - self._began))
        is_first = number > self._last
        self._last = max(number, self._last)
        return is_first

    def _number(self, seconds: float) -> float:
        return math.floor(seconds * self._fps + _ROUNDING) if self._fps else seconds


def _sampled_key_frames(
    keys: KeyPackets, longest_gap: float, intervals: _Intervals
) -> Generator[TimedFrame, None, float]:
    """Yield key frames until they end, or prove to need other frames. Return the last one's shift in time."""
    shift = 0.0
    n_failures = 0
    can_stand_alone: bool | None = None
    for offset, (stamp, packet) in running_on(((each[0], each) for each in keys), longest_gap):
        shift = offset - stamp
        if not intervals.takes(offset):
            continue
        frame = decode_alone(packet.stream.codec_context, packet)
        n_failures = n_failures + 1 if frame is None else 0
        if n_failures == _FAILURES_OF_KEY_FRAMES:
            break
        if frame is None:
            continue
        key_frame = KeyFrame.of(packet)
        if can_stand_alone is None:
            can_stand_alone = _gives_same_picture(key_frame, frame)
        yield offset, as_picture(frame, key_frame if can_stand_alone else None)
    return shift


def _gives_same_picture(key_frame: KeyFrame, frame: Any) -> bool:
    """It does not if only the container, or an earlier packet, says how to decode, colour or turn it."""
    try:
        return np.array_equal(as_picture(key_frame.decode()), as_picture(frame))
    except ValueError:
        return False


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


def as_picture(frame: Any, key_frame: KeyFrame | None = None) -> DecodedFrame | DeepFrame:
    """Convert a frame of PyAV's to an upright picture, which remembers the `key_frame` that it came from."""
    pixels = np.ascontiguousarray(_upright(frame.to_ndarray(format="rgb24"), frame))
    components = frame.format.components
    bits = components[0].bits
    if bits <= 8:
        return DecodedFrame(pixels, key_frame)
    image = Image.fromarray(pixels)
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


def _stamped_packets(
    container: Any, stream: Any, after: float, patience: float | None
) -> Iterator[TimedPacket]:
    """Yield the packets from the last key frame up to `after`. Those with no timestamp are counted."""
    rate, origin = frame_rate(stream), _origin(stream)
    first = 0
    if stream.start_time is not None and 0 < after <= duration(container):
        _seek(container, stream, origin + after)
    packets = _packets(container, stream, patience)
    if stream.start_time is None and after > 0:
        first, packets = _from_key_frame(packets, int(after * rate))
    for index, packet in enumerate(packets, first):
        stamp = (
            index / rate if packet.pts is None else float(packet.pts * stream.time_base) - origin
        )
        yield stamp, packet


def _frames(packets: Iterator[TimedPacket], stream: Any, skip_broken: bool) -> Iterator[TimedFrame]:
    """Decode all packets. Frames with no timestamp are counted, from the time of the first packet."""
    rate, origin = frame_rate(stream), _origin(stream)
    index = None
    for stamp, packet in packets:
        index = round(stamp * rate) if index is None else index
        try:
            frames = packet.decode()
        except pyav().InvalidDataError:
            if skip_broken:
                continue
            raise
        for frame in frames:
            yield (index / rate if frame.time is None else frame.time - origin), frame
            index += 1


def _origin(stream: Any) -> float:
    return float((stream.start_time or 0) * stream.time_base)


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
