"""Lists the images or videos in a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..cautions import caution
from .formats import FORMAT_NAMES, SUFFIXES
from .video import is_video

SUBFOLDERS = ("auto", "classes", "groups", "ignore")  # The values of the option `subfolders`.

# Files and folders that operating systems leave among a user's own, in lower case.
_CLUTTER = {
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "icon\r",
}


def walk(folder: Path, on_error: Callable[[OSError], Any] | None = None) -> Iterator[str]:
    """Yield the files under `folder` at any depth, as relative paths with forward slashes.

    Hidden files and the clutter of operating systems are skipped. Links are followed, but no folder
    is entered twice, and a link to another of these files is left out. The error from an unreadable
    folder is passed to `on_error`, or else raised.
    """
    top = Path(os.path.realpath(folder))
    visited = set()
    for root, folders, files in os.walk(folder, onerror=on_error or _raise, followlinks=True):
        real_path = os.path.realpath(root)
        if real_path in visited:
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = sorted(filter(is_content, folders))
        prefix = "".join(f"{part}/" for part in Path(root).relative_to(folder).parts)
        for name in sorted(filter(is_content, files), key=_natural_order):
            if not is_duplicate_link(os.path.join(root, name), top):
                yield prefix + name


def list_folder(folder: Path) -> list[str]:
    """List a folder's images, or its videos if it has no images.

    The paths are relative, and in natural order: frame9 comes before frame10. Files of other types
    give a warning, or an error if they outnumber the images.
    """
    names = list(walk(folder))
    readable = [name for name in names if is_image(name)]
    if not readable:
        readable = [name for name in names if is_video(name)]
    others = sorted(set(names) - set(readable))
    unexplained = without_sidecars(others, readable)
    if not readable or len(unexplained) > len(readable):
        got = "none"
        if unexplained:
            got = f"{len(readable)} of them and {describe_others(unexplained)}"
        raise ValueError(
            f"Expected images ({', '.join(FORMAT_NAMES)}) in {folder}, got {got}. Convert or move "
            "any others, or pass a list of the files to read."
        )
    if others:
        caution(f"Left out {describe_others(others)}, in {folder}.")
    return sorted(readable, key=_natural_order)


def is_image(name: str) -> bool:
    """Return whether a file's name has the suffix of an image."""
    return os.path.splitext(name)[1].lower() in SUFFIXES


def without_sidecars(others: list[str], images: list[str]) -> list[str]:
    """Drop the files that are named after an image, and so hold its labels, metadata or raw form."""
    stems = {_stem(name) for name in images} | {os.path.basename(name) for name in images}
    return [name for name in others if _stem(name) not in stems]


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]


def describe_others(others: list[str]) -> str:
    """Return a phrase for a message, which counts the files that are not read and names one of them."""
    return f"{len(others)} file(s) of other types, such as {min(others)}"


def _raise(error: OSError) -> None:
    raise error


def is_content(name: str) -> bool:
    """Return whether a file or a folder is neither hidden nor an operating system's clutter."""
    return not name.startswith(".") and name.lower() not in _CLUTTER


def is_duplicate_link(path: str, top: Path) -> bool:
    """Return whether a path is a link to a file that `walk` finds under `top` by itself."""
    if not os.path.islink(path):
        return False
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(top) or not target.suffix:
        return False
    return all(map(is_content, target.relative_to(top).parts))


def _natural_order(name: str) -> tuple[list[Any], str]:
    """Return a sort key that compares the numbers in a name by their values."""
    parts: list[Any] = re.split(r"([0-9]+)", name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name
