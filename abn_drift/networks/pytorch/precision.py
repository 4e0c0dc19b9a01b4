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

# The operations that may run in fewer bits, by the names under which they reach a dispatch mode.
_CONVOLUTIONS = {"convolution", "_convolution"}
_PRODUCTS = {
    *("mm", "addmm", "_addmm_activation", "bmm", "baddbmm", "addbmm", "mv", "addmv"),
    *("_native_multi_head_attention", "_transformer_encoder_layer_fwd"),
    "_scaled_dot_product_flash_attention_for_cpu",
}
# NVIDIA's GPUs have TF32 and bfloat16 from this compute capability on.
_AMPERE = 8


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Run the enclosed code with no gradients, no autocast and no reduced precision."""
    reduced = reduced_precision_operations(device)
    # Inference mode is faster, but would hide a layer's products from the dispatch mode.
    with (
        torch.inference_mode(not reduced),
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        _FullPrecisionMode(reduced) if reduced else nullcontext(),
    ):
        yield


def reduced_precision_operations(device: torch.device) -> set[str]:
    """Name the operations that the process's settings let this device run in fewer bits."""
    on_gpu = device.type == "cuda"
    can_reduce = has_tf32_and_bfloat16(device) if on_gpu else device.type == "cpu"
    if not can_reduce:
        return set()
    reduces_convolutions, reduces_products = _settings(on_gpu)
    if reduces_products:  # Some convolutions run as products.
        return _CONVOLUTIONS | _PRODUCTS
    return _CONVOLUTIONS if reduces_convolutions else set()


def has_tf32_and_bfloat16(device: torch.device) -> bool:
    """Tell whether a GPU has both in hardware. `is_bf16_supported` counts emulation too."""
    return bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= _AMPERE


def _settings(on_gpu: bool) -> tuple[bool, bool]:
    """Tell whether the process lets convolutions, and matrix products, run in fewer bits."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        precision = torch.get_float32_matmul_precision()
        return on_gpu and backends.cudnn.allow_tf32, precision != "highest"
    # From PyTorch 2.9 on, the getters above can raise.
    convolutions = backends.cudnn.conv if on_gpu else backends.mkldnn.conv
    products = backends.cuda.matmul if on_gpu else backends.mkldnn.matmul
    reduced = ("tf32", "bf16")
    return convolutions.fp32_precision in reduced, products.fp32_precision in reduced


class _FullPrecisionMode(TorchDispatchMode):
    """Runs the `reduced` operations of this thread at full precision.

    cuDNN takes its TF32 switch as an argument. Other operations have none, and run in float64.
    """

    def __init__(self, reduced: set[str]) -> None:
        super().__init__()
        self.reduced = reduced

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        kwargs = kwargs or {}
        if name not in self.reduced or args[0].dtype != torch.float32:
            return func(*args, **kwargs)
        is_gpu_convolution = name in _CONVOLUTIONS and args[0].is_cuda
        if is_gpu_convolution and self.reduced.isdisjoint(_PRODUCTS):
            return convolve_without_tf32(*args[:9])  # Any further arguments are cuDNN's switches.
        args, kwargs = _converted((args, kwargs), torch.float32, torch.float64)
        return _converted(func(*args, **kwargs), torch.float64, torch.float32)


def convolve_without_tf32(*arguments: Any) -> torch.Tensor:
    """Run `aten.convolution` on its nine arguments, with TF32 off and the user's other settings."""
    cudnn = torch.backends.cudnn
    allow_tf32 = False
    switches = cudnn.benchmark, cudnn.deterministic, cudnn.enabled, allow_tf32
    return torch._convolution(*arguments, *switches)  # type: ignore[call-overload]


def _converted(tree: Any, old: torch.dtype, new: torch.dtype) -> Any:
    return tree_map_only(torch.Tensor, lambda x: x.to(new) if x.dtype == old else x, tree)
