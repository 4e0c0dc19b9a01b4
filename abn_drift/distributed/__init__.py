"""Computes signals on a Ray cluster, to be tested in one place. It needs the extra `ray`."""

from .blocks import set_reference, signals, stream
from .cluster import connect
from .datasets import from_files

__all__ = ["connect", "from_files", "set_reference", "signals", "stream"]
