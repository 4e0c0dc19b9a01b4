"""Finding what is new in a large folder without looking at all of its files."""

from __future__ import annotations

import heapq
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..images.folders import is_content, is_duplicate_link

# A camera writes to its newest folders, and rewrites or extends its newest files. This many are looked at.
_ACTIVE_FOLDERS = 32
_ACTIVE_FILES = 256
# Seconds within which a folder can change again and keep its time of change. FAT keeps times to 2 s.
_COARSEST_TIME = 2.1

Stamp = tuple[int, float]  # A file's size, and the Unix time of its last change.


def stamp_of(status: os.stat_result) -> Stamp:
    """Return what tells that a file has changed."""
    return status.st_size, status.st_mtime


class Activity:
    """Remembers where a folder has lately changed, and looks only there.

    Parameters
    ----------
    root : str
    stamps : mapping
        Each file that a whole listing has found, by its relative path. A file of another type has None.
    """

    def __init__(self, root: str, stamps: Mapping[str, Stamp | None]) -> None:
        self._root = root
        self._files: dict[str, Stamp] = {}
        self._names: dict[str, set[str]] = {"": set()}  # The entries of each active folder.
        # For each active folder, its time of change in nanoseconds, and when it was last listed.
        self._seen: dict[str, tuple[int, float]] = {}
        entries: dict[str, set[str]] = defaultdict(set)
        latest: dict[str, float] = defaultdict(float)
        for name, stamp in stamps.items():
            for folder, entry in _steps_to(name):
                entries[folder].add(entry)
                latest[folder] = max(latest[folder], stamp[1] if stamp else 0)
        for folder in heapq.nlargest(_ACTIVE_FOLDERS, latest, key=latest.__getitem__):
            self._names[folder] = entries[folder]
        self._keep_latest({name: stamp for name, stamp in stamps.items() if stamp})

    def changes(self, now: float) -> Iterator[str]:
        """Yield the paths of the files that may be new or changed. It raises if the root is out of reach."""
        os.stat(self._root)
        found = {}
        for name in [*self._files, *self._new_names(now)]:
            with suppress(OSError):
                found[name] = stamp_of(os.stat(os.path.join(self._root, name)))
        changed = [name for name, stamp in found.items() if stamp != self._files.get(name)]
        self._keep_latest(found)
        yield from changed

    def _keep_latest(self, stamps: dict[str, Stamp]) -> None:
        self._files = dict(
            heapq.nlargest(_ACTIVE_FILES, stamps.items(), key=lambda each: each[1][1])
        )

    def _new_names(self, now: float) -> Iterator[str]:
        waiting = list(self._names)
        while waiting:
            folder = waiting.pop()
            with suppress(OSError):
                for entry in self._new_entries(folder, now):
                    name = f"{folder}{entry}"
                    path = os.path.join(self._root, name)
                    if os.path.islink(path) and os.path.isdir(path):
                        continue  # The link may form a loop, so it is left to a whole listing.
                    if os.path.isdir(path):
                        self._names.setdefault(f"{name}/", set())
                        waiting.append(f"{name}/")
                    elif not is_duplicate_link(path, Path(os.path.realpath(self._root))):
                        yield name

    def _new_entries(self, folder: str, now: float) -> list[str]:
        path = os.path.join(self._root, folder)
        status = os.stat(path)
        last_change, listed_at = self._seen.get(folder, (None, 0.0))
        is_settled = abs(listed_at - status.st_mtime) > _COARSEST_TIME
        if status.st_mtime_ns == last_change and is_settled:
            return []
        self._seen[folder] = status.st_mtime_ns, now
        before, self._names[folder] = self._names[folder], set(os.listdir(path))
        return sorted(filter(is_content, self._names[folder] - before))


def _steps_to(name: str) -> Iterator[tuple[str, str]]:
    """Yield each folder on the way to a file, as "" or with a final slash, and the entry in it."""
    folder = ""
    for entry in name.split("/"):
        yield folder, entry
        folder += f"{entry}/"
