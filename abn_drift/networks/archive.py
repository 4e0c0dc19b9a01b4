"""A user's model in its own runtime's file format."""

from __future__ import annotations

from typing import Any, NamedTuple


class Archive(NamedTuple):
    """The file of a Keras or ONNX model, held in memory.

    Attributes
    ----------
    package : {"onnx", "keras", "tf_keras"}
        The package that reads the file.
    data : bytes
    custom : dict, optional
        The user's functions and classes that a Keras file refers to by name.
    """

    package: str
    data: bytes
    custom: dict[str, Any] | None = None
