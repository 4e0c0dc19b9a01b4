"""The sources that the user named, and names for their feeds that hold no password."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
# A parameter that picks one of a recorder's cameras, such as "channel=2".
_CHANNEL = re.compile(
    r"(?<![a-z])(?:ch[an]\w*?|cam\w*?|stream|subtype|profile|id)=\d{1,3}(?![a-z0-9])", re.IGNORECASE
)
# The words that cameras' makers put in a path. Anything else may be a stream's secret key.
_WORD = (
    "access|api|avi?|axis|bin|cam|camera|cgi|ch|channels?|current|feed|h|hls|image|img|index|isapi|jpe?g|"
    "latest|live|m3u|main|media|mjpe?g|mp|picture|play|preview|profile|realmonitor|sdp|snap|snapshot|"
    "stream|streaming|sub|track|unicast|video|amp"
)
# A part of a path that is safe to show: a few of those words and a short number, such as "channel1".
_SAFE_PART = re.compile(
    rf"(?:(?:{_WORD})[._-]?){{0,3}}(?:\d{{1,3}}[._-]?(?:{_WORD})?)?", re.IGNORECASE
)
# A URL whose scheme was forgotten, such as "admin:secret@camera" or "camera.local/video?key=secret".
_URL_WITHOUT_SCHEME = re.compile(r"[@?]|\.\w+(:\d+)?/.*=")


class Address(NamedTuple):
    """A feed's `name` and its `source`: a folder, a video file or a URL. Only the name is ever shown."""

    name: str
    source: str

    @property
    def is_url(self) -> bool:
        """Whether the source is a URL."""
        return bool(_URL.match(self.source))

    @property
    def is_video(self) -> bool:
        """Whether the source is one video file."""
        return not self.is_url and os.path.isfile(self.source)

    def __repr__(self) -> str:
        return self.name


def parse(texts: Sequence[str], state: Path) -> list[Address]:
    """Check the sources on the command line, and name their feeds.

    Parameters
    ----------
    texts : sequence of str
        Each is SOURCE or NAME=SOURCE.
    state : Path
        The state folder, which may not lie in a watched folder.
    """
    addresses = [_parse_one(text, state) for text in texts]
    names = [address.name for address in addresses]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"Expected a name of its own for each feed, got {name!r} twice. Write NAME=SOURCE."
            )
    return addresses


def name_of(url: str) -> str:
    """Name a feed after its URL's host, path and channel.

    Cameras take a password anywhere in a URL, and with any character in it. So only what is known to be
    harmless is kept, and any other part of the path is shown as "***".
    """
    after_login = re.sub(r"^[^/?#]*@", "", url.partition("://")[2])
    before_parameters = re.sub(r"[\w-]*=.*", "", after_login, flags=re.DOTALL)
    parameters = after_login[len(before_parameters) :]
    # A password that holds "/", "?" or "#" has not been removed yet, and ends at the last "@".
    location = re.split(r"[?#&;]", before_parameters.rpartition("@")[2])[0]
    host, *path = location.split("/")
    if not _HOST.fullmatch(host):
        raise ValueError(
            "Expected a URL with a clear host. Percent-encode its password, or write NAME=URL."
        )
    shown_path = [part if _SAFE_PART.fullmatch(part) else "***" for part in path if part]
    name = "/".join([host, *shown_path])
    channels = _CHANNEL.findall(parameters)
    if channels:
        name += "?" + "&".join(channels)
    return name


def without_urls(text: str) -> str:
    """Cut each line of a text at the first word that may be a URL or hold a password."""
    return re.sub(r"\S*(://|@).*", "(a URL, left out)", text)


def _parse_one(text: str, state: Path) -> Address:
    name, source = _split_name(text)
    if _URL.match(source):
        return Address(name or name_of(source), source)
    path = Path(os.path.abspath(source))
    _require_folder_or_video(path, source, text)
    if state.resolve().is_relative_to(path.resolve()):
        raise ValueError(
            f"Expected --state to lie outside the folders that are watched, got one in {path}."
        )
    if not name:
        own_name = path.stem if path.is_file() else path.name
        name = own_name or str(path)
    return Address(name.encode(errors="backslashreplace").decode(), str(path))


def _split_name(text: str) -> tuple[str, str]:
    """Split NAME=SOURCE. The name is empty if there is no "=", or it belongs to a path or a URL."""
    name, _, source = text.partition("=")
    if not name or not source:
        return "", text
    if os.path.exists(text) or "://" in name:
        return "", text
    return name, source


def _require_folder_or_video(path: Path, source: str, text: str) -> None:
    from ..images.video import is_video  # The command line imports this module, and stays light.

    if path.is_dir():
        return
    if path.is_file() and is_video(path):
        return
    if _URL_WITHOUT_SCHEME.search(text) and not path.exists():
        shown = "an address with no scheme"
    else:
        shown = without_urls(source)
    raise FileNotFoundError(
        f"Expected a folder, a video file or a URL such as rtsp://..., got {shown}."
    )
