"""Why an alarm came, and so whether it is a fault: what feeds and separate images share.

It names nothing rather than the wrong thing. Its constants, and those of its two forms, did best on the
images, days and faults that were set aside for the design.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..signals.families import REGISTRATION
from ..signals.phases import displacement
from ..simulate.kinds import GEOMETRY, NEW_CONDITIONS, NO_FAULT, OBSTRUCTION, UNSURE
from ..table import Table
from .classifier import CauseClassifier
from .result import Diagnosis

SAMPLE = 5000  # Of the reference's rows.
_SURE = 4.0  # One image's log odds of not being clean.
_NEW, _NOT_NEW = 0.6, 0.1  # One image's chance of new conditions.
# The share of the images that new conditions spare, and the most that those may look faulty.
_SPARED, _SPARED_FAULT = 0.4, 0.7
_SAME_MOVE, _PLAINLY_MOVED = 0.5, 0.5  # In pixels of the working size; in standard errors.
_AGREEING = 0.2  # The share of the frames that must show a move, which leaves room for nights.


class Diagnoser(ABC):
    """`rows` are a reference's, and `template` is what its images were registered against."""

    def __init__(self, rows: Table, causes: CauseClassifier, template: np.ndarray | None) -> None:
        self.rows, self.causes, self.template = rows.thinned(SAMPLE), causes, template
        self.kinds = np.array(causes.kinds)
        self.is_fault = ~np.isin(self.kinds, NO_FAULT)

    @abstractmethod
    def __call__(self, scaled: Table, fired: Sequence[str], /) -> Diagnosis:
        """For the images on which these families fired."""

    def chances(self, scaled: Table) -> np.ndarray:
        return np.exp(self.causes.log_probabilities(scaled))

    def looks_strange(self, scaled: Table) -> np.ndarray:
        """Whether each image surely does, and far more than the reference's own."""
        return self.causes.unclean_odds(scaled) > self._surely_strange

    @cached_property
    def _surely_strange(self) -> float:
        median, high = np.quantile(self.causes.unclean_odds(self.rows), [0.5, 0.99])
        return float(max(_SURE, high + (high - median) / 2))

    def _comes_and_goes(self, chances: np.ndarray) -> bool:
        """Night and weather spare some images. A change in all of them may as well be the camera's."""
        new = chances[:, self.kinds == NEW_CONDITIONS].sum(1)
        spared = chances[new < _NOT_NEW]
        return bool(
            (new > _NEW).any()
            and len(spared) >= _SPARED * len(new)
            and spared[:, self.is_fault].sum(1).mean() < _SPARED_FAULT
        )

    def _diagnosis(self, batch: Table, is_fault: bool, kinds: list[str]) -> Diagnosis:
        """A measured move of a fixed view outweighs all but a fault of the whole picture."""
        move = self._move(batch) if self._is_fixed or kinds[0] == GEOMETRY else None
        if move and (not is_fault or kinds[0] in (OBSTRUCTION, UNSURE)):
            is_fault, kinds = True, [GEOMETRY, *kinds]
        kind, *others = dict.fromkeys([*map(str, kinds), *[GEOMETRY] * bool(move)])
        return Diagnosis(kind, [other for other in others if other != UNSURE][:2], is_fault, move)

    @cached_property
    def _is_fixed(self) -> bool:
        """Whether most of the reference's images show one view."""
        if self.template is None:
            return False
        return bool((np.abs(REGISTRATION.of(self.rows)[:, 2:]).max(1) <= _SAME_MOVE).mean() > 0.5)

    def _move(self, batch: Table) -> tuple[float, float] | None:
        """Down and right, in pixels of the working size, if enough of the frames agree on it."""
        if self.template is None:
            return None
        found = REGISTRATION.of(batch)
        moves = found[displacement(found, self.template)[:, 0] > _PLAINLY_MOVED, 2:]
        if not len(moves):
            return None
        distinct, number = np.unique(moves, axis=0, return_counts=True)
        agreeing = moves[np.abs(moves - distinct[number.argmax()]).max(1) <= _SAME_MOVE]
        if len(agreeing) < max(_AGREEING * len(batch), 2):
            return None
        down, right = agreeing.mean(0).tolist()
        return down, right
