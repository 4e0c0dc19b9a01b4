"""The per-image outputs that every test works on."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path

import numpy as np

from ..state import read_checked, write_checked
from ..table import Columns, Table

# These mark the files that `Signals.save` writes.
_KIND = "signals"
_VERSION = 1


class Signals(Table):
    """The signals of some images, as named arrays with one row for each image.

    A detector's `signals` method returns them, and its `predict` takes them in place of the images. They
    hold each image's name, time, group and label too.

    Parameters
    ----------
    columns : dict of str to ndarray
        The arrays, which all have the same length.
    encoder : str, optional
        A checksum of the encoder that computed them. A detector refuses another encoder's signals.
    """

    def __init__(self, columns: Columns, encoder: str | None = None) -> None:
        super().__init__(columns)
        self.encoder = encoder

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the signals to one file, to be tested later or elsewhere by the same detector.

        The file holds no pickle. It holds the images' names, and for a fixed view a sketch of each image's
        edges, so guard it as you do the images.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        columns = self.without(["name"]).columns
        names = [name if isinstance(name, Integral) else str(name) for name in self["name"]]
        state = {"version": _VERSION, "encoder": self.encoder, "names": names, "columns": columns}
        write_checked(Path(path), _KIND, state)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Signals:
        """Read a file that `save` has written.

        Parameters
        ----------
        path : str or path-like
            The file to read.

        Returns
        -------
        Signals
            The signals as they were saved.

        Raises
        ------
        ValueError
            If the file is damaged, is of another kind, or needs a later release of abn-drift.
        """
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
