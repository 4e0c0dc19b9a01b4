"""The per-image outputs that every test works on."""

from __future__ import annotations

from ..table import Columns, Table


class Signals(Table):
    """Named arrays with one row for each image. `predict` takes them in place of images.

    They hold each image's name, time, group and label too, and `encoder` identifies what made them.
    """

    def __init__(self, columns: Columns, encoder: str | None = None) -> None:
        super().__init__(columns)
        self.encoder = encoder
