"""The interface that every kind of user's model is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ...images.spec import Processor
from ...state import State
from ..named_outputs import NamedOutputs
from ..taps import Shape, Tap
from ..traces import LayerOutput

TappedModel = Callable[[np.ndarray], tuple[NamedOutputs, list[np.ndarray]]]


class ModelAdapter(ABC):
    """Runs one kind of model and reads its inner layers, and leaves the user's object as it was.

    An adapter knows its runtime, and nothing of the model's task.

    Attributes
    ----------
    backend : str
    model : object
        The runtime's own object.
    channel_axis : {1, 3}
        Where the runtime's batches usually have their channels.
    may_take_list : bool
        Whether the runtime's models may want a list of images in place of a batch.
    fixed_batch : int or None
        The only batch size that the model takes, if it declares one.
    is_compiled : bool
        Whether the model is a fixed graph, which cannot be switched to evaluation mode.
    processor : images.spec.Processor or None
        The preprocessing that came with the model, and is saved with it.
    resizer : dict or None
        The preprocessing that the user described, as the arguments of a `processor.Resizer`.
    """

    backend: str
    model: Any
    channel_axis: int
    may_take_list = False
    fixed_batch: int | None = None
    is_compiled = False
    processor: Processor | None = None
    resizer: State | None = None

    @abstractmethod
    def trace(self, x: np.ndarray, as_list: bool) -> tuple[NamedOutputs, list[LayerOutput]]:
        """Run the model once on a batch in its own layout, and record its layers.

        Returns
        -------
        outputs : dict of ndarrays
        layers : list of LayerOutput
            Every layer that gave floats with three axes or more, in the order in which they ran.
        """

    @abstractmethod
    def runner(self, taps: list[Tap], shape: Shape, as_list: bool) -> TappedModel:
        """Return a fast function that runs the model on a batch, and reads only the `taps`.

        The function takes images of this `shape`, in the model's layout. It returns the outputs, and
        an array for each tap. The last tap's is its grid, of shape (n, height, width, channels). Each
        other's has the shape (n, 2, channels): the mean magnitude and the mean square of its first
        `EARLY_CHANNELS` channels.
        """

    @abstractmethod
    def portable(self) -> Any:
        """Return the model as it was fitted, in a form that `adapter_for` takes in another process."""

    def state(self) -> State | None:
        """Return the model as plain values and arrays, or None if it needs `portable` instead."""
        return None
