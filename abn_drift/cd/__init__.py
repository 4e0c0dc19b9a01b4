"""The detectors. This is the only package that imports alibi-detect."""

from .abn import ABNDrift, ABNDriftTF, ABNDriftTorch
from .abn_online import ABNDriftOnline
from .config import register
from .loading import load_detector
from .saving import save_detector

__all__ = [
    "ABNDrift",
    "ABNDriftOnline",
    "ABNDriftTF",
    "ABNDriftTorch",
    "load_detector",
    "save_detector",
]

register(ABNDrift)
register(ABNDriftOnline)
