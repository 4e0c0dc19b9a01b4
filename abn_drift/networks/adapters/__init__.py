"""One adapter for each kind of user's model, and the function that picks among them.

An adapter's module imports its framework, so it is imported only for a model that needs it.
"""

from __future__ import annotations

from typing import Any

from .. import backends
from ..hub import HubModel
from ..onnx_model import OnnxModel
from .base import ModelAdapter


def adapter_for(model: Any, device: Any) -> ModelAdapter:
    """Open a user's model on a device, in the adapter for its kind.

    Parameters
    ----------
    model : object
        A `HubModel`; an `OnnxModel`; an ONNX file, session or `Archive`; a Keras model or `Archive`;
        or a PyTorch module, TorchScript module or exported program.
    device : str or None
        None is a GPU where there is one.
    """
    if isinstance(model, HubModel):
        from .hub_adapter import HubAdapter

        return HubAdapter(model, device)

    backend = backends.choose(None, model)
    if isinstance(model, OnnxModel):
        from .onnx_adapter import DescribedOnnxAdapter

        return DescribedOnnxAdapter(model, device)
    if backend == backends.ONNX:
        from .onnx_adapter import OnnxAdapter

        return OnnxAdapter(model, device)
    if backend == "tensorflow":
        from .keras_adapter import KerasAdapter

        return KerasAdapter(model, device)

    from .torch_adapter import TorchAdapter

    return TorchAdapter(model, device)
