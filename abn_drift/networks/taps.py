"""Chooses where to read a user's model, from the shapes of its layers' outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

EARLY_CHANNELS = 48


class Tap(NamedTuple):
    """A layer whose output has a place in the frame: a feature map, or tokens that form a grid."""

    name: str
    shape: tuple[int, ...]
    height: int
    width: int
    channels: int
    channels_first: bool

    def grid(self, x: Any, transpose: Callable[..., Any], reshape: Callable[..., Any]) -> Any:
        """The layer's output as (n, height, width, channels), by a framework's own functions."""
        if len(self.shape) == 2:
            patches = x[:, self.shape[0] - self.height * self.width :]
            return reshape(patches, (-1, self.height, self.width, self.channels))
        return transpose(x, (0, 2, 3, 1)) if self.channels_first else x


class Taps(NamedTuple):
    early: list[Tap]
    features: Tap


def first_tensor(output: Any) -> Any:
    values = list(output.values()) if isinstance(output, Mapping) else output
    return values[0] if isinstance(values, (list, tuple)) and values else values


def outputs_of(result: Any) -> list[Any]:
    """A model's result as a list: three tensors for an ABN, else the class scores alone."""
    if isinstance(result, Mapping) and "logits" in result:
        return [result["logits"]]
    parts = result if isinstance(result, (list, tuple)) else []
    ranks = [len(getattr(part, "shape", ())) for part in parts]
    widths = {part.shape[1] for part, rank in zip(parts, ranks) if rank == 2}
    if len(widths) > 1:
        raise TypeError(
            f"Expected one output of class scores, got outputs of widths {sorted(widths)}. Wrap the "
            "model in one that returns its class scores alone."
        )
    return list(parts) if ranks in ([2, 2, 3], [2, 2, 4]) else [first_tensor(result)]


def choose(
    seen: list[tuple[str, tuple[int, ...]]], size: tuple[int, int], axis: int, layer: str | None
) -> Taps:
    """The named layer, else the last with a grid of 4x4 or more; and three early layers."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in seen:  # A layer that is called several times counts by its last call.
        shapes.pop(name, None)
        shapes[name] = shape[1:]
    found = (_tap(name, shape, size, axis) for name, shape in shapes.items())
    spatial = [tap for tap in found if tap and min(tap.height, tap.width) > 1]
    if layer is None:
        usable = [tap for tap in spatial if tap.channels > 1]
        picked = [tap for tap in usable if min(tap.height, tap.width) >= 4] or usable
    else:
        picked = [tap for tap in spatial if layer in (tap.name, tap.name.rpartition("/")[2])]
    if not picked:
        listed = [tap.name for tap in spatial] or shapes
        candidates = ", ".join(f"{name} {shapes[name]}" for name in listed) or "none can be read"
        problem = "the model has none" if layer is None else f"{layer!r} is not one"
        raise ValueError(
            f"Expected a layer that gives a feature map or a grid of tokens, but {problem}. Pass "
            f"one as layer=, or leave model= out to use the built-in network. Layers: {candidates}."
        )
    wide = [tap for tap in spatial if tap.channels > 4] or spatial
    early = sorted({round(depth * (len(wide) - 1)) for depth in (0, 0.15, 0.35)})
    return Taps([wide[i] for i in early], picked[-1])


def _tap(name: str, shape: tuple[int, ...], size: tuple[int, int], axis: int) -> Tap | None:
    def proportional(height: int, width: int) -> bool:
        return abs(height * size[1] - width * size[0]) <= max(size)

    if len(shape) == 3:
        first, last = proportional(*shape[1:]), proportional(*shape[:2])
        if first > last or (first == last and axis == 1):
            return Tap(name, shape, shape[1], shape[2], shape[0], True)
        return Tap(name, shape, shape[0], shape[1], shape[2], False)
    if len(shape) == 2:
        for extra in (0, 1, 2, 5):  # Class, distillation and register tokens come first.
            patches = max(shape[0] - extra, 1)
            height = max(round((patches * size[0] / size[1]) ** 0.5), 1)
            if patches % height == 0 and height * size[1] == patches // height * size[0]:
                return Tap(name, shape, height, patches // height, shape[1], False)
    return None
