"""Inference in true float32, whatever the process's settings, and without changing them.

TF32 and bfloat16 round a hundred times more than the tie tolerance allows, so they would read as
drift. PyTorch's switches for them are shared by all threads. A dispatch mode is one thread's own.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_CONVOLUTIONS = {"convolution", "_convolution"}
_PRODUCTS = {
    *("mm", "addmm", "_addmm_activation", "bmm", "baddbmm", "addbmm", "mv", "addmv"),
    *("_native_multi_head_attention", "_transformer_encoder_layer_fwd"),
    "_scaled_dot_product_flash_attention_for_cpu",
}


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No gradients, no autocast, and no shortened float32."""
    shortened = shortened_operations(device)
    # Inference mode is faster, but would hide a layer's products from the dispatch mode.
    with (
        torch.inference_mode(not shortened),
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        _Exact(shortened) if shortened else nullcontext(),
    ):
        yield


def shortened_operations(device: torch.device) -> set[str]:
    """The operations that the process's settings let this device run in fewer bits."""
    backends: Any = torch.backends
    on_gpu = device.type == "cuda"
    if device.type != "cpu" and not (on_gpu and has_short_floats(device)):
        return set()
    if hasattr(backends, "fp32_precision"):  # From PyTorch 2.9, where the older getters can raise.
        convolution, product = (
            (backends.cudnn.conv, backends.cuda.matmul)
            if on_gpu
            else (backends.mkldnn.conv, backends.mkldnn.matmul)
        )
        short = [each.fp32_precision in ("tf32", "bf16") for each in (convolution, product)]
    else:
        precision = torch.get_float32_matmul_precision()
        short = [on_gpu and backends.cudnn.allow_tf32, precision != "highest"]
    # Some convolutions run as products.
    return (_CONVOLUTIONS if any(short) else set()) | (_PRODUCTS if short[1] else set())


def has_short_floats(device: torch.device) -> bool:
    """Whether a GPU has TF32 and bfloat16 in hardware. `is_bf16_supported` counts emulation too."""
    return bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8


class _Exact(TorchDispatchMode):
    """cuDNN takes its TF32 switch as an argument. Other operations have none, and run in float64."""

    def __init__(self, shortened: set[str]) -> None:
        super().__init__()
        self.shortened = shortened

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name not in self.shortened or args[0].dtype != torch.float32:
            return func(*args, **kwargs)
        if name in _CONVOLUTIONS and args[0].is_cuda and not self.shortened & _PRODUCTS:
            return convolve_without_tf32(*args[:9])
        args, kwargs = _converted((args, kwargs), torch.float32, torch.float64)
        return _converted(func(*args, **kwargs), torch.float64, torch.float32)


def convolve_without_tf32(*arguments: Any) -> torch.Tensor:
    """`aten.convolution`, with the user's other cuDNN settings."""
    cudnn = torch.backends.cudnn
    return torch._convolution(
        *arguments, cudnn.benchmark, cudnn.deterministic, cudnn.enabled, False
    )  # type: ignore[call-overload]


def _converted(tree: Any, old: torch.dtype, new: torch.dtype) -> Any:
    return tree_map_only(torch.Tensor, lambda x: x.to(new) if x.dtype == old else x, tree)
