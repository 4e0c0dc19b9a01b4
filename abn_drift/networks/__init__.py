"""Attention Branch Networks on TensorFlow and PyTorch. Nothing here needs alibi-detect."""

from .augmentation import crop_and_flip
from .fit import build_abn, train_abn
from .onnx_model import OnnxModel
from .weights import convert_abn, load_abn, save_abn

__all__ = [
    "OnnxModel",
    "build_abn",
    "convert_abn",
    "crop_and_flip",
    "load_abn",
    "save_abn",
    "train_abn",
]
