"""What the user named as sources, and names for them that hold no password."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
_CHANNEL = re.compile(
    r"(?<![a-z])(?:ch[an]\w*?|cam\w*?|stream|subtype|profile|id)=\d{1,3}(?![a-z0-9])", re.IGNORECASE
)
# What cameras' makers put in a path. Anything else may be a stream's key.
_WORD = (
    "access|api|avi?|axis|bin|cam|camera|cgi|ch|channels?|current|feed|h|hls|image|img|index|isapi|jpe?g|"
    "latest|live|m3u|main|media|mjpe?g|mp|picture|play|preview|profile|realmonitor|sdp|snap|snapshot|"
    "stream|streaming|sub|track|unicast|video|amp"
)
_USUAL = re.compile(rf"(?:(?:{_WORD})[._-]?){{0,3}}(?:\d{{1,3}}[._-]?(?:{_WORD})?)?", re.IGNORECASE)


class Address(NamedTuple):
    """A feed's name, and its folder, video file or URL."""

    name: str
    source: str

    @property
    def is_url(self) -> bool:
        return bool(_URL.match(self.source))

    @property
    def is_video(self) -> bool:
        return not self.is_url and os.path.isfile(self.source)

    def __repr__(self) -> str:
        return self.name


def name_of(url: str) -> str:
    """Its host, path and channel. Cameras take passwords anywhere, with any character in them."""
    rest = re.sub(r"^[^/?#]*@", "", url.partition("://")[2])
    before_values = re.sub(r"[\w-]*=.*", "", rest, flags=re.DOTALL)
    host, *path = re.split(r"[?#&;]", before_values.rpartition("@")[2])[0].split("/")
    if not _HOST.fullmatch(host):
        raise ValueError(
            "Expected a URL with a clear host. Percent-encode its password, or write NAME=URL."
        )
    parts = [part if _USUAL.fullmatch(part) else "***" for part in path if part]
    channel = "&".join(_CHANNEL.findall(rest[len(before_values) :]))
    return "/".join([host, *parts]) + f"?{channel}" * bool(channel)


def without_urls(text: str) -> str:
    return re.sub(r"\S*(://|@).*", "(a URL, left out)", text)


def parse(texts: Sequence[str], state: Path) -> list[Address]:
    """Each is a source, or NAME=SOURCE."""
    addresses = [_address(text, state) for text in texts]
    names = [address.name for address in addresses]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"Expected a name of its own for each feed, got {name!r} twice. Write NAME=SOURCE."
            )
    return addresses


def _address(text: str, state: Path) -> Address:
    name, _, source = text.partition("=")
    if os.path.exists(text) or not (name and source) or "://" in name:
        name, source = "", text
    if _URL.match(source):
        return Address(name or name_of(source), source)
    from ..images.video import is_video  # The command line imports this module, and stays light.

    path = Path(os.path.abspath(source))
    if not (path.is_dir() or (path.is_file() and is_video(path))):
        is_address = re.search(r"[@?]|\.\w+(:\d+)?/.*=", text) and not path.exists()
        shown = "an address with no scheme" if is_address else without_urls(source)
        raise FileNotFoundError(
            f"Expected a folder, a video file or a URL such as rtsp://..., got {shown}."
        )
    if state.resolve().is_relative_to(path.resolve()):
        raise ValueError(
            f"Expected --state to lie outside the folders that are watched, got one in {path}."
        )
    name = name or (path.stem if path.is_file() else path.name) or str(path)
    return Address(name.encode(errors="backslashreplace").decode(), str(path))
