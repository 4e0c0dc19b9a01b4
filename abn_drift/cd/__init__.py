"""The detectors. This is the only package that imports alibi-detect."""

from .quiet import ignoring_library_warnings

with ignoring_library_warnings():
    from .abn import ABNDrift, ABNDriftTF, ABNDriftTorch
    from .abn_online import ABNDriftOnline
    from .config import register
    from .loading import DETECTORS, load_detector
    from .saving import save_detector

__all__ = [
    "ABNDrift",
    "ABNDriftOnline",
    "ABNDriftTF",
    "ABNDriftTorch",
    "load_detector",
    "save_detector",
]

for _class in DETECTORS.values():
    register(_class)
