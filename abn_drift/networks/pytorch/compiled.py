"""TorchScript and `torch.export` models, which take no hooks and no pickle."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# The operations that stand for layers, under each name that they may reach a dispatch mode by.
_OPERATIONS = {
    **dict.fromkeys(("conv2d", "convolution"), "convolution"),
    **dict.fromkeys(("layer_norm", "native_layer_norm"), "layer_norm"),
    **{name: name for name in ("relu", "silu", "gelu", "hardswish")},
}


class Compiled(torch.nn.Module):
    """An ordinary module around a compiled model's own file. Saved detectors name this class.

    Parameters
    ----------
    is_script : bool
        True for TorchScript, and False for `torch.export`.
    data : bytes
        The file.
    """

    def __init__(self, is_script: bool, data: bytes) -> None:
        super().__init__()
        self.is_script = is_script
        self.data = data
        if is_script:
            self.inner = torch.jit.load(io.BytesIO(data), "cpu").eval()
        else:
            self.inner = torch.export.load(io.BytesIO(data)).module()

    @classmethod
    def of(cls, model: Any) -> Compiled:
        """Copy a model for which `is_compiled` holds, by way of its file."""
        file = io.BytesIO()
        is_script = isinstance(model, torch.jit.ScriptModule)
        if is_script:
            torch.jit.save(model, file)
        elif isinstance(model, torch.export.ExportedProgram):
            torch.export.save(model, file)
        else:
            torch.export.save(_exported_again(model), file)
        return cls(is_script, file.getvalue())

    def move_to(self, device: torch.device) -> None:
        """Load the model again on a device, since the constants in its graph stay behind in a move."""
        if device.type == "cpu":
            return
        if self.is_script:
            self.inner = torch.jit.load(io.BytesIO(self.data), device).float().eval()
        else:
            from torch.export.passes import move_to_device_pass  # It needs PyTorch 2.5.

            program = torch.export.load(io.BytesIO(self.data))
            self.inner = move_to_device_pass(program, device).module().float()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.is_script, self.data)

    def __getattr__(self, name: str) -> Any:
        """Pass on the model's other methods, but not those for copying and pickling."""
        if name.startswith("__"):
            raise AttributeError(name)
        inner = super().__getattr__("inner")
        return inner if name == "inner" else getattr(inner, name)

    def train(self, mode: bool = True) -> Compiled:
        """Ignore the request, since an exported model raises if its mode is set."""
        return self

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        with torch.jit.optimized_execution(False):  # Fusing would hide operations after a few runs.
            return self.inner(*arguments, **keywords)

    @property
    def batch(self) -> int | None:
        """The only batch size that an export takes, or None if it takes any."""
        if self.is_script:
            return None
        size = _example_input(self.inner).shape[0]
        return size if isinstance(size, int) else None


def is_compiled(model: Any) -> bool:
    """Tell whether a model is TorchScript, an `ExportedProgram`, or the `module()` of one."""
    if isinstance(model, (torch.jit.ScriptModule, torch.export.ExportedProgram)):
        return True
    return isinstance(model, torch.fx.GraphModule) and hasattr(model, "range_constraints")


def _example_input(module: Any) -> Any:
    """Return the stand-in for an export's first input. An axis that may vary has a symbolic size."""
    return next(node.meta["val"] for node in module.graph.nodes if node.op == "placeholder")


def _exported_again(module: Any) -> Any:
    """Turn the result of `ExportedProgram.module()`, which cannot be saved, back into a program."""
    example = _example_input(module)
    sides = []
    varying = {}
    for axis, side in enumerate(example.shape):
        if isinstance(side, int):
            sides.append(side)
        else:
            sides.append(side.node.hint or 2)  # An export would fix a size of 0 or 1.
            varying[axis] = torch.export.Dim.AUTO
    inputs = (torch.zeros(sides, dtype=example.dtype, device=example.device),)
    return torch.export.export(module, inputs, dynamic_shapes=(varying,))


class OperationRecorder(TorchDispatchMode):
    """Calls `read` with the name and output of each operation that stands for a layer.

    The name is the operation's kind and its number among those, such as "relu:3".
    """

    def __init__(self, read: Callable[[str, torch.Tensor], None]) -> None:
        super().__init__()
        self.read = read
        self.counts = Counter[str]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        kind = _OPERATIONS.get(func.overloadpacket.__name__.strip("_"))
        if kind is not None:
            output = result[0] if isinstance(result, tuple) else result
            if output.layout == torch.strided and output.is_floating_point():
                self.read(f"{kind}:{self.counts[kind]}", output)
            self.counts[kind] += 1
        return result
