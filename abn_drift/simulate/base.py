"""The types that an entry in the registry of fault kinds is made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from .sampling import Rng

# A form is one way in which a fault looks, as a function. It takes images of shape
# (n, height, width, channels) on a 0-255 scale, a strength and a generator, and returns the faulty images.
FaultForm = Callable[[np.ndarray, Any, Rng], np.ndarray]
# A strength is drawn for images with a given number of channels.
StrengthSampler = Callable[[Rng, int], Any]


class Extent(Enum):
    """How large a fault's traces are. That decides which views of a large image show them."""

    # Single pixels. Shrinking weakens the fault, so its strength shrinks with the frame.
    PIXELS = auto()
    # An encoder's blocks, which any shrinking hides. The fault takes the camera's own encoder's place.
    BLOCKS = auto()
    # A part of the frame, which the few crops at native resolution would mostly miss.
    REGION = auto()
    # The whole picture, alike at every resolution.
    EVERYWHERE = auto()


@dataclass(frozen=True, eq=False)
class Simulation:
    """One way to simulate a kind of fault.

    Attributes
    ----------
    forms : mapping of form to float
        The forms that it takes, each with its relative frequency.
    strength : callable
        Draws the strength that the form is given.
    extent : Extent
    score : str, optional
        The fault score that learns from these images. A score is linear, so its simulation goes one
        way only. It is also faint, since a strong fault teaches a score nothing.
    weight : float
        Its share of the examples that the classifier of causes learns from, relative to the others.
    variety : float
        How many images it needs, relative to a fault that has only a strength. A patch also has a place.
    is_smooth : bool
        Whether it has no fine detail, so that it can be put on a frame after shrinking, which is cheaper.
    calibration : str, optional
        It is used only for references with the calibration of this name.
    min_channels : int
    """

    forms: Mapping[FaultForm, float]
    strength: StrengthSampler = lambda rng, channels: 1.0
    extent: Extent = Extent.EVERYWHERE
    score: str | None = None
    weight: float = 1.0
    variety: float = 1.0
    is_smooth: bool = False
    calibration: str | None = None
    min_channels: int = 1


class Shift(NamedTuple):
    """How `shifts.apply` offers a kind: its name there, its form, and the three named strengths."""

    name: str
    form: FaultForm
    strengths: tuple[Any, Any, Any]
    min_channels: int = 1


class Change(Protocol):
    """What was measured of the images that a cause affects, for a description to quote."""

    @property
    def strength(self) -> float:
        """The estimated strength, in the units of the kind's simulations."""

    @property
    def brightness(self) -> float:
        """The change of the mean luminance, in levels of 255."""

    @property
    def contrast(self) -> float:
        """The luminance's standard deviation, as a multiple of the reference's."""

    @property
    def saturation(self) -> float:
        """The standard deviation of the colours, as a multiple of the reference's."""

    @property
    def colour_cast(self) -> np.ndarray:
        """The change of each colour plane's mean, in levels. RGB has two: toward blue, and toward red."""

    @property
    def is_sharper(self) -> bool:
        """Whether there is more fine detail than in the reference."""

    @property
    def layout_change(self) -> float:
        """The mean absolute change of the brightness of a part of the frame, in standard deviations."""

    @property
    def move(self) -> str | None:
        """In words, how far the view has moved, if that was measured."""

    @property
    def sizes(self) -> str:
        """In words, the size that the images now come in, and the reference's."""

    @property
    def place(self) -> str | None:
        """In words, where the change lies, if it is one compact patch."""

    @property
    def class_shares(self) -> str:
        """In words, the classes whose shares changed most."""

    @property
    def is_fault(self) -> bool:
        """Whether the diagnosis found a fault."""


class Advice(NamedTuple):
    """What to do about a cause, as a heading, and where to look, as sentences."""

    action: str
    detail: str


@dataclass(frozen=True, eq=False)
class FaultKind:
    """A cause that an alarm can be given: a fault, or a change that is none.

    Attributes
    ----------
    name : str
        It is a result's `cause_kind`, and saves hold it.
    describe : callable
        Puts a measured `Change` of this kind into words.
    advice : Advice
    is_fault : bool
        Whether it means that the camera or the pipeline is at fault.
    simulations : tuple of Simulation
        A kind with none is not recognised by the classifier of causes, but measured.
    shift : Shift, optional
    """

    name: str
    describe: Callable[[Change], str]
    advice: Advice
    is_fault: bool = True
    simulations: tuple[Simulation, ...] = ()
    shift: Shift | None = None
