"""Records of trial runs of a user's model, from which its task and its layers are worked out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .named_outputs import NamedOutputs


class LayerOutput(NamedTuple):
    """A summary of what one layer returned in one run.

    Attributes
    ----------
    name : str
    shape : tuple of int
        The output's shape, with the batch first.
    magnitude : float
        The mean absolute value over the first half of the first image's output. Taking only half
        makes it depend on the order of the tokens, so that shuffled ones show.
    """

    name: str
    shape: tuple[int, ...]
    magnitude: float

    @classmethod
    def of(cls, name: str, output: Any, mean: Callable[[Any], Any]) -> LayerOutput:
        """Summarise a tensor of any framework, given that framework's function for the mean."""
        first_half = output[0, : math.ceil(output.shape[1] / 2)]
        return cls(name, tuple(output.shape), float(mean(abs(first_half))))


class Trace(NamedTuple):
    """The model's outputs and its layers' summaries, from one run on `n` images."""

    n: int
    outputs: NamedOutputs
    layers: list[LayerOutput]


class Traces(NamedTuple):
    """The three trial runs of a model.

    Attributes
    ----------
    reference : Trace
        A run on a few images of the reference.
    noise : Trace
        A run on strong noise. Only an output that is bounded stays within 0-1 on it.
    mixed : Trace
        A run on the reference's first image and one of noise. It shows whether that first image's
        results depend on the rest of its batch.
    """

    reference: Trace
    noise: Trace
    mixed: Trace
