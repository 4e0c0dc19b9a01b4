"""The ONNX Runtime backend. It only runs a user's model, and trains nothing."""

from .sessions import pick_device

__all__ = ["pick_device"]
