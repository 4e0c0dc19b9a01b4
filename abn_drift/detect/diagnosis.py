"""Why an alarm came, and so whether it is a fault. It names nothing rather than the wrong thing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..signals.families import CLASSES, EMBEDDING, FAMILIES, LAYOUT, MARKS, PATCHES, REGISTRATION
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
_SHARES = np.array([1, 0.5, 0.25, 0.125])
_ONE_FAULT, _ANY_FAULT = np.array([0.45, 0.8, 0.95, 0.98]), np.array([0.75, 0.95, 0.98, 0.99])
_FULL_RUN, _FOR_FEW = 12, 0.25  # A shorter run needs up to so much more, as a whole.
_LEAD = 0.65  # The share of the faulty frames' votes that names a fault.
_LEAD_UNCHECKED = 0.9  # The same for geometry, where no fixed view can bear it out.
_ONE_PLACE = 3.5  # For an obstruction: the patch filters' best answer, over their mean.
_NEW, _NOT_NEW = 0.6, 0.1  # An image's chance of new conditions.
_SPARED, _SPARED_FAULT = (
    0.4,
    0.7,
)  # The share of images that they spare; the most that those look faulty.
_OUT_OF_SIGHT = 0.5  # How far a frame in new conditions, which may hide a fault, is left out.
_HINT = 0.02  # Less makes no runner-up.

_SAME_MOVE, _PLAINLY_MOVED = 0.5, 0.5  # In pixels of the working size; in standard errors.
_AGREEING = 0.2  # The share of the frames that must show it, which leaves room for nights.


class Diagnoser:
    """`rows` are a reference's, and `template` is what its images were registered against."""

    def __init__(
        self, rows: Table, exact: ExactTest, causes: Causes, template: np.ndarray | None
    ) -> None:
        self.rows = rows.thinned(SAMPLE)
        self.exact, self.causes, self.template = exact, causes, template
        self.kinds = np.array(causes.kinds)
        self.is_fault = ~np.isin(self.kinds, NO_FAULT)

    def chances(self, scaled: Table) -> np.ndarray:
        return np.exp(self.causes.log_chances(scaled))

    def looks_faulty(self, scaled: Table) -> np.ndarray:
        return self.chances(scaled)[:, self.is_fault].sum(1) > _ONE_FAULT[-1]

    def of_run(self, run: Table, fired: Sequence[str]) -> Diagnosis:
        """For frames of a feed."""
        chances = self.chances(run)
        sizes = np.maximum(np.ceil(_SHARES * len(run)), min(SHORTEST_RUN, len(run))).astype(int)
        faultiness = chances[:, self.is_fault].sum(1)
        rise = (_top_means(np.column_stack([chances, faultiness]), sizes) - self._usual) / (
            1.01 - self._usual
        )
        rise[0] /= 1 - _OUT_OF_SIGHT * rise[0, 1:-1][~self.is_fault[1:]].sum().clip(0, 1)
        extra = _FOR_FEW * max(1 - len(run) / _FULL_RUN, 0) * (_SHARES == 1)
        of_one, of_any = rise[:, :-1][:, self.is_fault].max(1), rise[:, -1]
        shows = (of_one > _ONE_FAULT + extra) | (of_any > _ANY_FAULT + extra)
        # The faulty frames name the cause, and count as far as they are faulty.
        worst = np.argsort(-faultiness)[: sizes[shows.argmax()]]
        votes = np.maximum(
            faultiness[worst] @ chances[worst] / faultiness[worst].sum() - self._usual[0, :-1], 0
        )
        votes *= self.is_fault
        suspects = self.kinds[np.argsort(-votes)][: (votes > _HINT).sum()].tolist()
        if shows.any():
            is_named = bool(suspects) and self._is_borne_out(suspects[0], votes, run.take(worst))
            return self._diagnosis(run, True, [*[UNSURE] * (not is_named), *suspects])
        others = [
            *[CLASS_MIX] * (CLASSES.name in fired[:1]),
            *[CONDITIONS] * self._comes_and_goes(chances),
            *[UNFAMILIAR] * bool(chances[:, self.kinds == UNFAMILIAR].mean() > _ONE_FAULT[0]),
        ]
        hints = self.kinds[1:][chances[:, 1:].mean(0) - self._usual[0, 1:-1] > _ONE_FAULT[0] / 2]
        return self._diagnosis(run, False, [*others, UNSURE, *hints])

    def _is_borne_out(self, kind: str, votes: np.ndarray, frames: Table) -> bool:
        """Anything odd in one place looks like an obstruction, and in many places like a move."""
        if kind == GEOMETRY and not self._is_fixed:
            return bool(votes.max() > _LEAD_UNCHECKED * votes.sum())
        holds = True
        if kind == GEOMETRY:
            before, after = (np.median(REGISTRATION.of(rows)[:, 0]) for rows in (self.rows, frames))
            holds = after < before / 2
        elif kind == OBSTRUCTION:
            answers = np.median(PATCHES.of(frames), 0)
            holds = answers.max() > _ONE_PLACE * np.abs(answers).mean()
        return bool(holds and votes.max() > _LEAD * votes.sum())

    def _comes_and_goes(self, chances: np.ndarray) -> bool:
        """Night and weather spare some images. A change in all of them may as well be the camera's."""
        new = chances[:, self.kinds == CONDITIONS].sum(1)
        spared = chances[new < _NOT_NEW]
        return bool(
            (new > _NEW).any()
            and len(spared) >= _SPARED * len(new)
            and spared[:, self.is_fault].sum(1).mean() < _SPARED_FAULT
        )

    @cached_property
    def _usual(self) -> np.ndarray:
        """By share, for each kind and then for any fault."""
        chances = self.chances(self.rows)
        chances = np.column_stack([chances, chances[:, self.is_fault].sum(1)])
        return _top_means(chances, np.ceil(_SHARES * len(chances)).astype(int))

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
            *local * (stands_out or clear[:1] in ([UNSURE], [CONDITIONS])),
            *clear,
            *local,
            *[UNFAMILIAR] * bool(is_novel),
            *[CLASS_MIX] * bool(mix_p < (0.05 if order else 0.2)),
            *likely[: int(is_scored)],
        ]
        is_fault = kinds[0] not in (*NO_FAULT, CLASS_MIX) if kinds else False
        if not kinds and is_plain.mean() >= _PLAIN_SHARE:
            is_fault = True
        if not kinds or (kinds[0] == CONDITIONS and not self._comes_and_goes(chances)):
            kinds.insert(0, UNSURE)
        return self._diagnosis(batch, is_fault, [*kinds, *likely])

    @cached_property
    def _by_class(self) -> list[ByClass]:
        measures = self.chances, _novelty, _places
        return [ByClass.fit(measure(self.rows), self.rows["class"]) for measure in measures]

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
