"""Decodes and samples the frames of a video or a stream, with PyAV."""

from __future__ import annotations

import errno
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from .held import DecodedFrame, DeepFrame
from .key_frames import KeyFrame, KeyPackets, TimedPacket, decode_alone
from .timestamps import IntervalSampler, TimedFrame, mend_timestamps

# From this version on, which needs Python 3.11, PyAV takes any metadata, and refuses `metadata_errors`.
_FIRST_LENIENT_PYAV = 19
_DEFAULT_FRAME_RATE = 25  # Frames a second, as FFmpeg assumes where a stream states none.
_DEPTHS = (9, 10, 12, 14, 16)  # The bit depths over 8 that FFmpeg can convert to.
# One key frame that gives no picture is taken to be broken. If this many in a row give none, the encoder
# refreshes its picture gradually, over several frames, so all frames must be decoded.
_FAILURES_OF_KEY_FRAMES = 2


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
    """Return a stream's frames a second.

    A raw stream has no timestamps to average, so its rate is the one that FFmpeg guesses from its header.
    """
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
        Whether to skip data that cannot be decoded. By default such data raise an error.
    patience : float, optional
        Marks the source as live. After this many seconds without a picture a `TimeoutError` is raised, even
        if sound still comes. A live source's intervals also keep up with this machine's clock, since Motion
        JPEG has no timestamps, and FFmpeg assumes 25 frames a second for it.
    longest_key_gap : float, optional
        If this is given, only key frames are decoded, until two lie more than this many seconds apart.
        From then on every frame is decoded.

    Yields
    ------
    offset : float
        Seconds from the start of the video.
    picture : DecodedFrame or DeepFrame
        The frame, upright.
    """
    stream = container.streams.video[0]
    # With frame threading each thread holds a frame of its own, which adds up over many cameras.
    stream.codec_context.thread_type = "SLICE" if patience and longest_key_gap else "AUTO"
    sampler = IntervalSampler(fps, after, is_live=patience is not None)
    packets = _stamped_packets(container, stream, after, patience)
    shift = 0.0
    if longest_key_gap:
        keys = KeyPackets(packets, longest_key_gap)
        shift = yield from _sampled_key_frames(keys, longest_key_gap, sampler)
        packets = keys.rest()
    frames = _frames(packets, stream, skip_broken)
    for offset, frame in mend_timestamps(frames, step=1 / frame_rate(stream)):
        if sampler.takes(offset + shift):
            yield offset + shift, as_picture(frame)


def key_frame_of(picture: Any) -> KeyFrame | None:
    """Return the key frame from which a picture of `sampled` can be decoded again, or None."""
    return picture.key_frame if isinstance(picture, DecodedFrame) else None


def _sampled_key_frames(
    keys: KeyPackets, longest_gap: float, sampler: IntervalSampler
) -> Generator[TimedFrame, None, float]:
    """Yield sampled key frames, until they end or prove to need other frames.

    The generator returns the seconds that were added to the last timestamp to mend it, so that the frames
    which follow can go on from there.
    """
    shift = 0.0
    n_failures = 0
    can_stand_alone: bool | None = None
    with_own_stamps = ((stamp, (stamp, packet)) for stamp, packet in keys)
    for offset, (stamp, packet) in mend_timestamps(with_own_stamps, step=longest_gap):
        shift = offset - stamp
        if not sampler.takes(offset):
            continue
        frame = decode_alone(packet.stream.codec_context, packet)
        if frame is None:
            n_failures += 1
            if n_failures == _FAILURES_OF_KEY_FRAMES:
                break
            continue
        n_failures = 0
        key_frame = KeyFrame.of(packet)
        if can_stand_alone is None:
            can_stand_alone = _gives_same_picture(key_frame, frame)
        yield offset, as_picture(frame, key_frame if can_stand_alone else None)
    return shift


def _gives_same_picture(key_frame: KeyFrame, frame: Any) -> bool:
    """Return whether a key frame, decoded apart from its video, gives the same picture as `frame`.

    It does not if only the container, or an earlier packet, says how to decode, colour or turn the picture.
    """
    try:
        return np.array_equal(as_picture(key_frame.decode()), as_picture(frame))
    except ValueError:
        return False


def as_picture(frame: Any, key_frame: KeyFrame | None = None) -> DecodedFrame | DeepFrame:
    """Convert a frame of PyAV's to an upright picture, which remembers the `key_frame` that it came from."""
    pixels = np.ascontiguousarray(_upright(frame.to_ndarray(format="rgb24"), frame))
    components = frame.format.components
    bits = components[0].bits
    if bits <= 8:
        return DecodedFrame(pixels, key_frame)
    image = Image.fromarray(pixels)
    is_grey = len(components) <= 2 and not frame.format.is_bayer  # A second component is alpha.
    colours = "gray" if is_grey else "gbrp"
    depth = bits if bits in _DEPTHS else _DEPTHS[-1]
    deep = frame.reformat(format=f"{colours}{depth}le")
    planes = [
        np.frombuffer(plane, "<u2").reshape(frame.height, -1)[:, : frame.width]
        for plane in deep.planes
    ]
    if is_grey:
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
    if down < 0:
        pixels = pixels[::-1]
    if across < 0:
        pixels = pixels[:, ::-1]
    return pixels


def _stamped_packets(
    container: Any, stream: Any, after: float, patience: float | None
) -> Iterator[TimedPacket]:
    """Yield each packet with its offset in seconds, starting at the last key frame at or before `after`.

    A packet with no timestamp gets the offset that its number and the frame rate imply.
    """
    rate, origin = frame_rate(stream), _origin(stream)
    first = 0
    if stream.start_time is not None and 0 < after <= duration(container):
        _seek(container, stream, origin + after)
    packets = _packets(container, stream, patience)
    if stream.start_time is None and after > 0:
        first, packets = _from_key_frame(packets, int(after * rate))
    for index, packet in enumerate(packets, first):
        if packet.pts is None:
            yield index / rate, packet
        else:
            yield float(packet.pts * stream.time_base) - origin, packet


def _frames(packets: Iterator[TimedPacket], stream: Any, skip_broken: bool) -> Iterator[TimedFrame]:
    """Decode all packets, and yield each frame with its offset in seconds.

    Frames with no timestamp are numbered from the first packet's offset on, and timed by the frame rate.
    """
    rate, origin = frame_rate(stream), _origin(stream)
    index = None
    for stamp, packet in packets:
        if index is None:
            index = round(stamp * rate)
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
    """Return the timestamp at which a stream starts, in seconds."""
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
    """Yield a stream's packets. Raise a `TimeoutError` if only other streams come for `patience` seconds."""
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
