"""Loads and saves a detector for a command, which should import no framework that it does not use.

Importing alibi-detect imports every framework that is installed. So it is avoided whenever a save holds only
data.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .reference.detector import Detector
from .store.folder import ONLINE
from .store.loading import is_plain, load_plain, opened, save_plain


def load(path: Path, allow_pickle: bool, may_be_online: bool = True) -> Detector:
    """Return the detector that is saved in a folder.

    An online detector comes without its stream. Unless it `may_be_online`, it raises a `TypeError`.
    """
    if allow_pickle and os.getcwd() not in sys.path:
        # A pickle names the user's modules, which `python` would find in the current folder.
        sys.path.append(os.getcwd())
    with opened(path) as (config, folder):
        if config["name"] == ONLINE and not may_be_online:
            raise TypeError(
                f"Expected a batch detector, but {path} is an online one. Make one with fit."
            )
        if is_plain(config):
            os.environ.setdefault("USE_TF", "0")  # Or `transformers` would import TensorFlow too.
            return load_plain(config, folder, allow_pickle)
        from .cd.loading import load_with_host

        return load_with_host(config, folder, allow_pickle)._core


def save(detector: Detector, folder: Path) -> None:
    """Save a detector to a folder that holds none."""
    if not save_plain(detector, folder):
        from .cd import ABNDrift, save_detector

        save_detector(ABNDrift(detector), folder)
