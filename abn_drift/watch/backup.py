"""Copying a state folder while `watch` may be writing to it."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ..atomic import PRIVATE_FOLDER, make_folder, sync
from ..store.history import History
from ..store.sessions import has_references
from .state_folder import folder_of_network
from .training_frames import folder_of_frames

# A copy may have to be repeated, since a fit that ends meanwhile removes frames that the copy still lists.
_TRIES = 3


def back_up(state: Path, target: Path) -> None:
    """Write a state folder, as it stands at one moment, to a new folder. That appears once it is whole."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise FileExistsError(
            f"Expected a new or empty folder for the backup, but {target} is in use. Choose another."
        )
    with History(state) as history:
        make_folder(target.absolute().parent)
        for tries_left in reversed(range(_TRIES)):
            with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as scratch:
                copy = Path(scratch, "state")
                copy.mkdir(PRIVATE_FOLDER)
                try:
                    _copy(history, copy)
                except (FileNotFoundError, shutil.Error):
                    if tries_left > 0:
                        continue
                    raise
                copy.replace(target)
                sync(target.parent)
                return


def _copy(history: History, folder: Path) -> None:
    """Copy the history, and then the files that the copy refers to. Those never change."""
    history.copy_to(folder)
    with History(folder) as copied, copied.snapshot():
        copied.require_whole()
        for number in copied.networks.numbers():
            network = folder_of_network(history.folder, number)
            if has_references(copied, number) and network.exists():  # A server keeps none here.
                shutil.copytree(network, folder_of_network(folder, number))
        for feed in copied.feeds.all():
            source, target = (folder_of_frames(each, feed.id) for each in (history.folder, folder))
            for frame in copied.training_frames.of_feed(feed.id):
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / frame.file, target)
    for path in [*folder.rglob("*"), folder]:
        sync(path)
