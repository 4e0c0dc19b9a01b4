"""The per-image outputs that every test works on."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path

import numpy as np

from ..state import read_checked, write_checked
from ..table import Columns, Table

_KIND, _VERSION = "signals", 1  # Of the files that `Signals.save` writes.


class Signals(Table):
    """Named arrays with one row for each image. `predict` takes them in place of images.

    They hold each image's name, time, group and label too, and `encoder` identifies what made them.
    """

    def __init__(self, columns: Columns, encoder: str | None = None) -> None:
        super().__init__(columns)
        self.encoder = encoder

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them to one file, with no pickle, to be tested later or elsewhere by the same detector.

        It holds the images' names, and for a fixed view a sketch of each. Guard it as you do the images.
        """
        columns = self.without(["name"]).columns
        names = [name if isinstance(name, Integral) else str(name) for name in self["name"]]
        state = {"version": _VERSION, "encoder": self.encoder, "names": names, "columns": columns}
        write_checked(Path(path), _KIND, state)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Signals:
        """Read a file that `save` has written."""
        state = read_checked(Path(path), _KIND)
        if state is None:
            raise ValueError(
                f"Expected a file that Signals.save has written, but {path} is damaged or of another kind. "
                "Compute the signals again."
            )
        if state["version"] > _VERSION:
            raise ValueError(
                f"Expected signals of version {_VERSION} or earlier, got {state['version']} in {path}. "
                "Upgrade abn-drift."
            )
        names = np.array(state["names"], object)
        return cls({**state["columns"], "name": names}, state["encoder"])
