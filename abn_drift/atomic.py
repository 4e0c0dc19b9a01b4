"""Writes files so that a crash, or a loss of power, leaves the old one or the new one."""

from __future__ import annotations

import os
import uuid
from contextlib import suppress
from pathlib import Path

# The modes of a folder and of a file that only their owner may use.
PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600


def replace_file(path: Path, content: bytes, scratch: Path | None = None) -> None:
    """Write `content` to `path`, whole or not at all, and make any missing folders.

    The unfinished file lies beside `path`, or in the folder `scratch`, which must be on the same file
    system.
    """
    make_folder(path.parent)
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make a folder of this `mode` and any missing parents, and flush each new name to the disk."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    """Flush a file's content, or the names in a folder, to the disk."""
    if path.is_file():
        with open(path, "rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
