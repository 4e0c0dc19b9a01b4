"""The diagnosis of separate images.

Each is compared with reference images of its predicted class, so that a change in the mix of classes
explains itself and looks like no fault.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..calibration.marginals import Marginals
from ..calibration.regions import Region, changed_region
from ..signals.families import FAMILIES, LAYOUT, MARKS, content_of
from ..simulate.kinds import CLASS_MIX, NEW_CONDITIONS, NO_FAULT, OBSTRUCTION, UNFAMILIAR, UNSURE
from ..stats import counts
from ..stats.contrasts import ByClass
from ..table import Table
from .classifier import CauseClassifier
from .diagnoser import Diagnoser
from .fault_scores import is_plainly_faulty
from .result import Diagnosis

_CLEAR, _LIKELY = 4.5, 2.5  # Standard errors.
_MINOR = 0.1  # Of the likeliest cause's gain: less makes no runner-up.
_PLACE_P = 0.05
_PLAIN_SHARE = 0.03  # So many images with a fault score over its ceiling are a fault, named or not.


class DrawDiagnoser(Diagnoser):
    def __init__(
        self,
        marginals: Marginals,
        ceiling: np.ndarray,
        causes: CauseClassifier,
        template: np.ndarray | None,
    ) -> None:
        super().__init__(marginals.rows, causes, template)
        self.marginals, self.ceiling = marginals, ceiling
        self._usual_chances, self._usual_novelty, self._usual_places = (
            ByClass.fit(measure(self.rows), self.rows["class"])
            for measure in (self.chances, _novelty, _places)
        )

    def __call__(self, batch: Table, fired: Sequence[str]) -> Diagnosis:
        chances, patch = self.chances(batch), self._patch(batch)
        gain, errors = self._usual_chances.excess(chances, batch["class"])
        order = [i for i in np.argsort(-gain) if i and errors[i] > _LIKELY]
        order = [i for i in order if gain[i] > _MINOR * gain[order[0]]]
        likely, local = self.kinds[order].tolist(), [OBSTRUCTION] * bool(patch)
        clear = [kind for i, kind in zip(order, likely) if errors[i] > _CLEAR]
        if clear and clear[0] not in (*local, UNFAMILIAR, UNSURE):
            own = chances[:, self.causes.kinds.index(clear[0])]
            if not self.causes.resembles(batch.take(own >= own.max() / 2), clear[0]):
                clear.insert(0, UNFAMILIAR)
        mix_p = counts.p_values(*map(self.marginals.class_counts, (self.marginals.rows, batch)))[1]
        novelty = self._usual_novelty.excess(_novelty(batch), batch["class"])[1][0]
        # A faint sign counts where a fault score bears it out.
        is_scored = any(name in FAMILIES and FAMILIES[name].is_fault for name in fired)
        kinds = [
            *local * bool(patch and patch.stands_out or clear[:1] in ([UNSURE], [NEW_CONDITIONS])),
            *clear,
            *local,
            *[UNFAMILIAR] * bool(novelty > 1.5 * _CLEAR),
            *[CLASS_MIX] * bool(mix_p < (0.05 if order else 0.2)),
            *likely[: int(is_scored)],
        ]
        if not kinds:
            is_plain = is_plainly_faulty(batch, self.ceiling).mean() >= _PLAIN_SHARE
            return self._diagnosis(batch, bool(is_plain), [UNSURE, *likely])
        is_fault = kinds[0] not in NO_FAULT
        if kinds[0] == NEW_CONDITIONS:  # It reassures, so no fault may be clear beside it.
            is_fault = any(kind not in NO_FAULT for kind in clear)
            kinds = [UNSURE] * (is_fault or not self._comes_and_goes(chances)) + kinds
        return self._diagnosis(batch, is_fault, [*kinds, *likely])

    def _patch(self, batch: Table) -> Region | None:
        """One compact place that changed, by more than the classes explain."""
        if (
            np.abs(self._usual_places.excess(_places(batch), batch["class"])[1]).max()
            <= 1.3 * _CLEAR
        ):
            return None
        region = changed_region(self.marginals, batch, self.causes.shape, _PLACE_P)
        return region if region.is_local else None


def _novelty(scaled: Table) -> np.ndarray:
    return np.log1p(np.square(content_of(scaled)).mean(1, keepdims=True))


def _places(scaled: Table) -> np.ndarray:
    return np.hstack([LAYOUT.of(scaled), MARKS.of(scaled)]).clip(-3, 3)
