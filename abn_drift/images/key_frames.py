"""Key frames, which can be decoded without any other frame of their video."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

# Seconds by which a key frame may be late. Cameras count their interval in frames, at an uneven rate.
_SLACK = 0.5
_INTRA = 1  # FFmpeg's type of a picture that refers to no other.

TimedPacket = tuple[float, Any]  # Seconds from the start of the video, and a packet of PyAV's.


class KeyFrame(NamedTuple):
    """All that is needed to decode one frame again, apart from its video.

    Attributes
    ----------
    codec : str
        FFmpeg's name for the decoder.
    extradata : bytes
        The stream's parameters, as its container holds them. They may be empty.
    data : bytes
        The compressed frame.
    """

    codec: str
    extradata: bytes
    data: bytes

    @classmethod
    def of(cls, packet: Any) -> KeyFrame:
        """Copy a packet of PyAV's, so that it outlasts its container."""
        decoder = packet.stream.codec_context
        return cls(decoder.name, decoder.extradata or b"", bytes(packet))

    def decode(self) -> Any:
        """Return PyAV's frame, or raise a `ValueError`."""
        import av

        decoder = av.CodecContext.create(self.codec, "r")
        decoder.extradata = self.extradata or None
        frame = decode_alone(decoder, av.Packet(self.data))
        if frame is None:
            raise ValueError(
                f"Expected a key frame of {self.codec}, got data that give no picture."
            )
        return frame


def decode_alone(decoder: Any, packet: Any) -> Any:
    """Return the frame that a packet gives by itself, or None if it is broken or needs others.

    A decoder holds frames back, to put them in order, so it is drained and then reset.
    """
    import av

    try:
        frames = [*decoder.decode(packet), *decoder.decode(None)]
    except av.FFmpegError:
        frames = []
    decoder.flush_buffers()
    return next((frame for frame in frames if frame.pict_type == _INTRA), None)


class KeyPackets:
    """Iterates over a video's key packets, for as long as they come at most `longest_gap` seconds apart."""

    def __init__(self, packets: Iterator[TimedPacket], longest_gap: float) -> None:
        self._packets = packets
        self._longest_gap = longest_gap
        self._since_key_frame: list[TimedPacket] = []

    def __iter__(self) -> Iterator[TimedPacket]:
        for stamp, packet in self._packets:
            if packet.is_keyframe:
                self._since_key_frame = [(stamp, packet)]
                yield stamp, packet
            elif packet.size:
                self._since_key_frame.append((stamp, packet))
                if abs(stamp - self._since_key_frame[0][0]) > self._longest_gap + _SLACK:
                    return
        self._since_key_frame = []

    def rest(self) -> Iterator[TimedPacket]:
        """Return all packets from the last key frame on. There are none if the video has ended."""
        return chain(self._since_key_frame, self._packets)
