"""The sources that the user named, and names for their feeds that hold no password."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .urls import HOST, short_hash, split_login, without_urls

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
# A parameter that picks one of a recorder's cameras, such as "channel=2". Only a short number is shown.
_PICKS_CAMERA = r"(?<![a-z])(?:ch[an]\w*?|cam\w*?|stream|subtype|profile|id)"
_CHANNEL = re.compile(rf"{_PICKS_CAMERA}=\d{{1,3}}(?![a-z0-9])", re.IGNORECASE)
# Any parameter that may pick a camera. Its value may be a secret, so it goes only into the tag.
_ANY_CHANNEL = re.compile(rf"(?:{_PICKS_CAMERA}|\bsrc|\bmonitor)=[^&;_/]*", re.IGNORECASE)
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
_STARTS_OF_PATHS = ("/", "./", "../")
# The hexadecimal digits of a tag. They are so few that they tell next to nothing of a secret in the path.
_TAG_LENGTH = 4


class Address(NamedTuple):
    """A feed's `name` and its `source`: a folder, a video file or a URL. Only the name is ever shown.

    A URL that names itself has a `tag`: a short hash of its path and channel, which the name may not show.
    """

    name: str
    source: str
    tag: str | None = None

    @property
    def is_url(self) -> bool:
        """Whether the source is a URL."""
        return bool(_URL.match(self.source))

    @property
    def source_tag(self) -> str:
        """A short hash of the source, less any login."""
        source = split_login(self.source)[0] if self.is_url else self.source
        return short_hash(ascii(source), _TAG_LENGTH)

    @property
    def may_exist(self) -> bool:
        """Whether the source is a URL, or a path that exists."""
        return self.is_url or os.path.exists(self.source)

    def __repr__(self) -> str:
        return self.name


def parse(texts: Sequence[str], state: Path) -> list[Address]:
    """Check the sources on the command line, and name their feeds, as far as that needs no history.

    Parameters
    ----------
    texts : sequence of str
        Each is SOURCE or NAME=SOURCE.
    state : Path
        The state folder, which may not lie in a watched folder.
    """
    addresses = [of_source(*_split_name(text), state) for text in texts]
    with_own_names(addresses, {})  # It refuses two feeds of one name.
    require_any(addresses, state)
    return addresses


def of_source(name: str, source: str, state: Path, folder: Path = Path()) -> Address:
    """Check a source, whose path is relative to `folder`. With an empty name it names its feed itself."""
    if _URL.match(source):
        split_login(source)  # It refuses a URL that can be read in two ways.
        return Address(name, source) if name else of_url(source)
    path = Path(os.path.abspath(folder / os.path.expanduser(source)))
    _require_folder_or_video(path, source, f"{name}={source}")
    if state.resolve().is_relative_to(path.resolve()):
        raise ValueError(
            f"Expected --state to lie outside the folders that are watched, got one in {path}."
        )
    if not name:
        name = (path.stem if _is_video_file(path) else path.name) or str(path)
    return Address(name.encode(errors="backslashreplace").decode(), str(path))


def is_valid_name(name: str) -> bool:
    """Return whether a name that the user has chosen can be a feed's: it is printable, and no URL."""
    return bool(name.strip()) and name.isprintable() and "://" not in name


def require_any(addresses: Sequence[Address], state: Path) -> None:
    """Refuse to begin a state folder if no source exists. That is a typing mistake, and no outage."""
    if not any(each.may_exist for each in addresses) and not any(state.glob("*.sqlite")):
        raise _no_source(without_urls(addresses[0].source))


def with_own_names(addresses: Sequence[Address], known: Mapping[str, str | None]) -> list[Address]:
    """Give each URL that shares its name with another a name of its own, which ends in its tag.

    `known` holds the tags of the feeds that the history has, by their names. The first URL to have had a name
    keeps it. A feed from before there were tags has None.
    """
    holders = dict(known)
    named = []
    for address in addresses:
        tagged = f"{address.name}~{address.tag}"
        if address.tag is None:
            needs_tag = False
        elif tagged in known:
            needs_tag = True
        else:
            needs_tag = holders.setdefault(address.name, address.tag) not in (None, address.tag)
        named.append(address._replace(name=tagged) if needs_tag else address)
    names = [address.name for address in named]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"Expected a name of its own for each feed, got {name!r} twice. Write NAME=SOURCE for all "
                "but the one that has had this name."
            )
    return named


def of_url(url: str) -> Address:
    """Name a feed after its URL's host, path and channel.

    Cameras take a password anywhere in a URL. So only what is known to be harmless is kept, and any other
    part of the path is shown as "***".
    """
    after_login = split_login(url)[0].partition("://")[2]
    before_parameters = re.sub(r"[\w-]*=.*", "", after_login, flags=re.DOTALL)
    parameters = after_login[len(before_parameters) :]
    host, *path = re.split(r"[?&;]", before_parameters)[0].split("/")
    if not HOST.fullmatch(host):
        raise ValueError("Expected a URL with a host to name its feed after. Write NAME=URL.")
    path = [part for part in path if part]
    name = "/".join([host, *(part if _SAFE_PART.fullmatch(part) else "***" for part in path)])
    channels = _CHANNEL.findall(parameters)
    if channels:
        name += "?" + "&".join(channels)
    camera = ascii([path, _ANY_CHANNEL.findall(parameters)])
    return Address(name, url, short_hash(camera, _TAG_LENGTH))


def _split_name(text: str) -> tuple[str, str]:
    """Split NAME=SOURCE. The name is empty if there is no "=", or it belongs to a path or a URL."""
    name, _, source = text.partition("=")
    if not name or not source:
        return "", text
    if os.path.exists(text) or "://" in name:
        return "", text
    is_source = _URL.match(source) or os.path.exists(source)
    if name.startswith(_STARTS_OF_PATHS) and not is_source:  # The whole text is a missing path.
        return "", text
    return name, source


def _is_video_file(path: Path) -> bool:
    # The import is here since the command line imports this module, and has to start quickly.
    from ..images.video import is_video_file

    return is_video_file(path)


def _require_folder_or_video(path: Path, source: str, text: str) -> None:
    """Refuse what can be no source. A path that is missing may come back, unless it looks like a URL."""
    if not source.strip():
        raise _no_source("an empty text")
    if not os.path.exists(path):
        is_plainly_path = source.startswith(_STARTS_OF_PATHS)
        if "://" in text or (_URL_WITHOUT_SCHEME.search(text) and not is_plainly_path):
            raise _no_source("an address with no scheme")
    elif not (path.is_dir() or _is_video_file(path)):
        raise _no_source(without_urls(source))


def _no_source(shown: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"Expected a folder, a video file or a URL such as rtsp://..., got {shown}."
    )
