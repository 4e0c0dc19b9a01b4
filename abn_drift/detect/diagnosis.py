"""Why an alarm came, and so whether it is a fault. It names nothing rather than the wrong thing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..signals.families import CLASSES, EMBEDDING, FAMILIES, LAYOUT, MARKS, REGISTRATION
from ..signals.phases import displacement
from ..stats import counts
from ..stats.contrasts import ByClass
from ..table import Table
from .causes import Causes
from .exact import ExactTest
from .fault_kinds import CONDITIONS, GEOMETRY, NO_FAULT, OBSTRUCTION, UNFAMILIAR, UNSURE
from .region import changed_region
from .runs import SHORTEST_RUN
from .verdict import CLASS_MIX, Diagnosis

SAMPLE = 5000  # Of the reference's rows.
_CLEAR, _LIKELY = 4.5, 2.5  # Standard errors.
_MINOR = 0.1  # Of the likeliest cause's gain: less makes no runner-up.
_PLACE_P = 0.05
_PLAIN_SHARE = 0.03  # Of separate images: this many plainly faulty ones are a fault, named or not.

# On a feed, weather can pass for any fault in a few frames. So the smaller the share of a run that
# shows one, the surer of it the classifier must be. These did best on the design part of the feeds.
_SHARES, _SURENESS = np.array([1, 0.5, 0.25, 0.125]), np.array([0.45, 0.8, 0.95, 0.98])
_FULL_RUN, _FOR_FEW = 12, 0.25  # A shorter run needs up to so much more, as a whole.
_OVER_MOVE = 0.65  # A fault must be so sure to be named before a measured move.
_ANY_FAULT = 0.75  # The same for all faults together, over the whole run.
_OUT_OF_SIGHT = 0.5  # How far a frame in new conditions, which may hide a fault, is left out.
_HINT = 0.02  # Less makes no runner-up.

_SAME_MOVE, _PLAINLY_MOVED = 0.5, 0.5  # In pixels of the working size; in standard errors.
_AGREEING = 0.3  # The share of the frames that must show it, which leaves room for nights.


class Diagnoser:
    """`rows` are a reference's, and `template` is what its images were registered against."""

    def __init__(
        self, rows: Table, exact: ExactTest, causes: Causes, template: np.ndarray | None
    ) -> None:
        self.rows = rows.take(slice(None, None, -(-len(rows) // SAMPLE)))
        self.exact, self.causes, self.template = exact, causes, template
        self.kinds = np.array(causes.kinds)
        self.is_fault = ~np.isin(self.kinds, NO_FAULT)

    def chances(self, scaled: Table) -> np.ndarray:
        return np.exp(self.causes.log_chances(scaled))

    def of_run(self, run: Table, fired: Sequence[str]) -> Diagnosis:
        """For frames of a feed."""
        chances = self.chances(run)
        sizes = np.maximum(np.ceil(_SHARES * len(run)), min(SHORTEST_RUN, len(run))).astype(int)
        rise = (_top_means(chances, sizes) - self._usual) / (1.01 - self._usual)
        rise[0] /= 1 - _OUT_OF_SIGHT * rise[0, 1:][~self.is_fault[1:]].sum().clip(0, 1)
        extra = _FOR_FEW * max(1 - len(run) / _FULL_RUN, 0)
        margins = (rise / (_SURENESS + extra * (_SHARES == 1))[:, None]).max(0)
        order = [i for i in np.argsort(-rise[0]) if self.is_fault[i] and rise[0, i] > _HINT]
        total = rise[0, self.is_fault].sum()
        is_faulty = total > _ANY_FAULT + extra
        named = [i for i in np.argsort(-margins) if self.is_fault[i] and margins[i] > 1]
        if is_faulty and not named and rise[0, order[0]] > total / 2:
            named = order[:1]
        if named or is_faulty:
            first = self.kinds[named[:1]].tolist() or [UNSURE]
            is_sure = bool(named) and rise[1, named[0]] > _OVER_MOVE
            return self._diagnosis(run, True, [*first, *self.kinds[order]], is_sure)
        plain = (chances > 0.5).sum(0) >= max(_SHARES[-1] * len(run), min(2, len(run)))
        others = [
            *[CLASS_MIX] * (CLASSES.name in fired[:1]),
            *(kind for kind in (CONDITIONS, UNFAMILIAR) if kind in self.kinds[plain]),
        ]
        return self._diagnosis(run, False, [*others, UNSURE, *self.kinds[order]])

    @cached_property
    def _usual(self) -> np.ndarray:
        return _top_means(self.chances(self.rows), np.ceil(_SHARES * len(self.rows)).astype(int))

    def of_draws(self, batch: Table, fired: Sequence[str], is_plain: np.ndarray) -> Diagnosis:
        """For separate images, of which some may be plainly faulty.

        Each is compared with reference images of its predicted class, so that a change in the mix of
        classes explains itself and looks like no fault.
        """
        chances, classes = self.chances(batch), batch["class"]
        usual_chances, usual_novelty, usual_places = self._by_class
        gain, errors = usual_chances.excess(chances, classes)
        order = [i for i in np.argsort(-gain) if i and errors[i] > _LIKELY]
        order = [i for i in order if gain[i] > _MINOR * gain[order[0]]]
        likely, clear = (
            self.kinds[order].tolist(),
            self.kinds[order][errors[order] > _CLEAR].tolist(),
        )
        local, stands_out = [], False
        if np.abs(usual_places.excess(_places(batch), classes)[1]).max() > 1.3 * _CLEAR:
            region = changed_region(self.exact, batch, self.causes.shape, _PLACE_P)
            local, stands_out = [OBSTRUCTION] * region.is_local, region.stands_out
        if clear and clear[0] not in (*local, UNFAMILIAR, UNSURE):
            own = chances[:, self.causes.kinds.index(clear[0])]
            if not self.causes.fits(batch.take(own >= own.max() / 2), clear[0]):
                clear.insert(0, UNFAMILIAR)
        mix_p = counts.p_values(*map(self.exact.class_counts, (self.exact.rows, batch)))[1]
        is_novel = usual_novelty.excess(_novelty(batch), classes)[1][0] > 1.5 * _CLEAR
        # A faint sign counts where a fault score bears it out.
        is_scored = any(name in FAMILIES and FAMILIES[name].is_fault for name in fired)
        kinds = [
            *local * stands_out,
            *clear,
            *local,
            *[UNFAMILIAR] * bool(is_novel),
            *[CLASS_MIX] * bool(mix_p < (0.05 if order else 0.2)),
            *likely[: int(is_scored)],
        ]
        is_fault = kinds[0] not in (*NO_FAULT, CLASS_MIX) if kinds else False
        if not kinds and is_plain.mean() >= _PLAIN_SHARE:
            is_fault = True
        return self._diagnosis(batch, is_fault, [*(kinds or [UNSURE]), *likely])

    @cached_property
    def _by_class(self) -> list[ByClass]:
        measures = self.chances, _novelty, _places
        return [ByClass.fit(measure(self.rows), self.rows["class"]) for measure in measures]

    def _diagnosis(
        self, batch: Table, is_fault: bool, kinds: list[str], is_sure: bool = True
    ) -> Diagnosis:
        """A measured move of a fixed view outweighs all but a sure fault of the whole picture."""
        move = self._move(batch)
        if (
            move
            and self._is_fixed
            and (not (is_fault and is_sure) or kinds[0] in (OBSTRUCTION, UNSURE))
        ):
            is_fault, kinds = True, [GEOMETRY, *kinds]
        kind, *others = dict.fromkeys(map(str, kinds))
        runners_up = [other for other in others if other != UNSURE][:2]
        return Diagnosis(
            kind, runners_up, is_fault, move if self._is_fixed or kind == GEOMETRY else None
        )

    @cached_property
    def _is_fixed(self) -> bool:
        """Whether most of the reference's images show one view."""
        moves = (
            REGISTRATION.of(self.rows)[:, 2:]
            if self.template is not None
            else np.full((1, 2), np.inf)
        )
        return bool((np.abs(moves).max(1) <= _SAME_MOVE).mean() > 0.5)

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


def _top_means(chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each size, each column's mean over that many of its highest values."""
    return np.cumsum(-np.sort(-chances, axis=0), axis=0)[sizes - 1] / sizes[:, None]


def _novelty(scaled: Table) -> np.ndarray:
    return np.log1p(np.square(EMBEDDING.of(scaled)).mean(1, keepdims=True))


def _places(scaled: Table) -> np.ndarray:
    return np.hstack([LAYOUT.of(scaled), MARKS.of(scaled)]).clip(-3, 3)
