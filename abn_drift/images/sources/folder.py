"""A folder of image files as a source."""

from __future__ import annotations

import os
from pathlib import Path

from ..subfolders import are_classes
from .picture_list import PictureListAdapter


class FolderAdapter(PictureListAdapter):
    """Reads the images in a folder, and labels them by their subfolders if those are classes.

    Parameters
    ----------
    folder : Path
    names : list of str
        The images' relative paths, from `list_folder`.
    subfolders : {"auto", "classes", "groups", "ignore"}
        With "auto", the names of the subfolders decide whether they are classes.
    """

    def __init__(self, folder: Path, names: list[str], subfolders: str) -> None:
        super().__init__(os.path.join(folder, name) for name in names)
        self.names = names
        if not all("/" in name for name in names):
            return
        self.folders = [name.partition("/")[0] for name in names]
        guessed_classes = subfolders == "auto" and are_classes(set(self.folders))
        if guessed_classes or subfolders == "classes":
            self.labels = self.folders
