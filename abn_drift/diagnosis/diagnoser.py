"""The one place that gives an alarm its cause, and so its status. docs/causes.md lists its rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..calibration.base import Calibration
from ..calibration.frozen import FROZEN
from ..calibration.marginals import Marginals
from ..calibration.regions import find_fixed_patch, has_one_patch
from ..calibration.scenes import Scenes
from ..images.context import OTHER_SIZE
from ..signals.families import (
    FAMILIES,
    NOVELTY,
    OUTLIERS,
    PATCHES,
    PICTURE,
    REGISTRATION,
    STANDOUT,
    content_of,
)
from ..simulate.kinds import (
    BLUR,
    BRIGHTNESS,
    CLASS_MIX,
    COLOUR,
    COMPRESSION,
    CONTRAST,
    FROZEN_FEED,
    GEOMETRY,
    HAZE,
    NEW_CONDITIONS,
    NO_FAULT,
    NOISE,
    OBSTRUCTION,
    RESOLUTION,
    UNFAMILIAR,
    UNSURE,
    WRONG_VIEW,
)
from ..stats import counts
from ..stats.contrasts import ByClass
from ..table import Table
from ..view import model as view
from .classifier import CauseClassifier
from .evidence import LIKELY, SIGNIFICANT, Evidence, UsualProbabilities
from .facts import Facts, measure_facts
from .fault_scores import is_plainly_faulty
from .limits import Limits, limits_for
from .novelty import Novelty, UsualNovelty
from .result import Diagnosis

MAX_SAMPLE_ROWS = 5000  # A sample of this many rows is enough to show what is usual.

# These faults affect the whole picture, and so move one of its readings.
_OF_PICTURE = (BLUR, NOISE, BRIGHTNESS, CONTRAST, HAZE, COLOUR, COMPRESSION)
# These kinds take too many forms for images to resemble their simulations.
_OF_ANY_FORM = (OBSTRUCTION, UNSURE)
_OUT_OF_RANGE = 2 * 255  # Only a wrong scale gives an image this mean level.
# The classifier is sure of a fault if three quarters of the images have this rise.
_SURE_RISE = 0.9
# Images are usual for their classes if their outlier score rose by under this many standard deviations.
_USUAL_OUTLIERS = 0.5
_SURE_LOG_ODDS = 4.0  # One image is surely not clean only above these log odds.
_NEW = 0.6  # An image is in new conditions if their probability is over this.
_NOT_NEW = 0.1  # They have spared it if their probability is under this.
_SPARED = 0.4  # New conditions must spare this share of the images.
_SPARED_FAULTINESS = 0.7  # The mean probability of a fault in those must be under this.
# An image is in place if it has moved by at most this many pixels of the working size.
_SAME_PLACE = 0.5
# Another mix of classes accounts for novel images unless they have risen by this many standard errors within
# their classes.
_RISE_BEYOND_MIX = 3.5


@dataclass(frozen=True)
class Diagnoser:
    """Names the cause of an alarm against one reference: measured facts first, and then the classifier.

    It names nothing rather than the wrong thing. Its attributes are those of the `Reference`, whose
    scaler gives the `template`.
    """

    rows: Table
    marginals: Marginals
    calibration: Calibration
    scenes: Scenes
    classifier: CauseClassifier
    ceiling: np.ndarray
    template: np.ndarray | None

    def diagnose(self, batch: Table, fired: Sequence[str]) -> Diagnosis:
        """Return the diagnosis of scaled signals in their order, on which these families fired."""
        if gross_fault := self._gross_fault(batch, fired):
            return gross_fault

        # A faint sign of a fault is enough where a fault score has fired too.
        has_score_fired = any(FAMILIES[name].is_fault for name in fired if name in FAMILIES)
        min_errors = LIKELY if has_score_fired else SIGNIFICANT
        probabilities = self.probabilities(batch)
        evidence = self._usual.weigh(probabilities, batch["class"], min_errors)
        template = self.template if self._is_fixed else None
        facts = measure_facts(batch, template, self.classifier.shape)
        is_other_content = self._is_other_content(batch, evidence, facts)
        novelty = self._novelty(batch, probabilities, fired)
        fault = None
        if not is_other_content:
            fault = self._recognised_fault(batch, evidence, self._is_new_content(batch, novelty))

        may_be_due_to_size = bool(fault or facts.kinds) and WRONG_VIEW not in facts.kinds
        if may_be_due_to_size and _is_resized(batch):
            return Diagnosis.measured([RESOLUTION, fault or UNSURE, *facts.kinds])
        if facts.kinds:
            return Diagnosis.measured(_in_order(facts, fault), move=facts.move, hidden=facts.hidden)
        if fault:
            return _of_recognised_fault(fault, evidence, facts)

        changes = self._changes(batch, probabilities, evidence, novelty)
        if is_other_content and facts.has_scene_changed:
            # A drop or a crack on the lens can pass for a new thing.
            changes = [UNSURE, UNFAMILIAR]
        elif is_other_content:
            changes = [UNFAMILIAR, *changes]
        return Diagnosis.of([*changes, UNSURE, *evidence.likely], is_fault=False)

    def probabilities(self, scaled: Table) -> np.ndarray:
        """Return each image's probability of each of the classifier's kinds."""
        return np.exp(self.classifier.log_probabilities(scaled))

    def looks_strange(self, scaled: Table) -> np.ndarray:
        """Return whether each image is surely not clean, and far less so than the reference's own."""
        return self.classifier.unclean_odds(scaled) > self._strange_odds

    def _gross_fault(self, batch: Table, fired: Sequence[str]) -> Diagnosis | None:
        """Diagnose a blank view, a frozen feed or a wrong scale of the pixels. Those hide all else."""
        if self.scenes.is_featureless(batch).mean() > self._limits.blank_share:
            return Diagnosis.measured([OBSTRUCTION], is_blank=True)
        if FROZEN in fired:
            return Diagnosis.measured([FROZEN_FEED])
        if PICTURE.name in batch:
            brightness = PICTURE.of(batch)[:, 0]
            if np.abs(brightness).max() > _OUT_OF_RANGE:
                return Diagnosis.measured([BRIGHTNESS])
        return None

    def _is_other_content(self, batch: Table, evidence: Evidence, facts: Facts) -> bool:
        """Return whether the images show other things, which the classifier may mistake for a fault."""
        if view.IN_LIGHT in batch:  # In a fixed view that is measured, unless a fault explains it.
            if not facts.has_scene_changed or evidence.steady_rise > _SURE_RISE:
                return False
            is_of_picture = evidence.shows_fault and self._name(batch, evidence) in _OF_PICTURE
            return not is_of_picture
        if not evidence.significant:
            return False
        kind = evidence.significant[0]
        if kind == UNFAMILIAR:
            return True
        if kind in _OF_ANY_FORM:
            return False
        # A fault may be stronger than any simulation.
        if kind in _OF_PICTURE and self._is_beyond_range(batch):
            return False
        of_kind = self.probabilities(batch)[:, self.classifier.kinds.index(kind)]
        likeliest = batch.take(of_kind >= of_kind.max() / 2)
        return not self.classifier.resembles(likeliest, kind)

    def _novelty(
        self, batch: Table, probabilities: np.ndarray, fired: Sequence[str]
    ) -> Novelty | None:
        """Return the batch's novel images, if there are more than usual and no fault accounts for them."""
        if NOVELTY.name not in batch:
            return None
        novelty = self._usual_novelty.weigh(batch, probabilities)
        has_fired = NOVELTY.name in fired or STANDOUT.name in fired
        has_risen = has_fired or novelty.rise >= self._limits.rise_of_novelty
        return novelty if has_risen and not novelty.is_due_to_fault else None

    def _is_new_content(self, batch: Table, novelty: Novelty | None) -> bool:
        """Return whether novel images are new things, though the classifier may see a fault in them.

        A fault that leaves it in doubt is mostly in all the images, and all over them. A season makes every
        frame of a camera novel, so a fixed view is left to its facts.
        """
        if novelty is None:
            return False
        is_among_others = novelty.is_in_few and self.calibration.is_exchangeable
        return is_among_others or (novelty.stands_out and view.IN_LIGHT not in batch)

    def _recognised_fault(
        self, batch: Table, evidence: Evidence, is_new_content: bool
    ) -> str | None:
        """Return the fault that is recognised, or "unsure" for one that cannot be named, or None."""
        if self._has_obstructed_patch(batch, evidence, is_new_content):
            return OBSTRUCTION
        if is_new_content:
            return None
        if evidence.shows_fault:
            return self._name(batch, evidence)
        if is_plainly_faulty(batch, self.ceiling).mean() >= self._limits.faulty_share:
            return UNSURE
        return None

    def _has_obstructed_patch(self, batch: Table, evidence: Evidence, is_new_content: bool) -> bool:
        """Return whether separate images have changed in one fixed place, with no better explanation."""
        # From one period to the next, every place differs significantly.
        if not self.calibration.is_exchangeable:
            return False
        patch = find_fixed_patch(self.marginals, batch, self.classifier.shape)
        if patch is None:
            return False
        likeliest = evidence.significant[0] if evidence.significant else UNSURE
        if patch.stands_out or likeliest == OBSTRUCTION:
            return True
        if likeliest not in (UNSURE, NEW_CONDITIONS):
            return False
        return patch.is_in_most or not is_new_content

    def _name(self, batch: Table, evidence: Evidence) -> str:
        """Return the fault that accounts for most of the change, or else "unsure".

        To the classifier anything odd in one place is an obstruction, and in many places a move. So in a
        run, which has one view, those two must be confirmed.
        """
        if evidence.lead <= self._limits.min_lead:
            return UNSURE
        kind, images = evidence.suspects[0], batch.take(evidence.worst)
        if kind == GEOMETRY and self._is_fixed:
            has_moved = _match_in_place(images) < _match_in_place(self._sample) / 2
            return kind if has_moved else UNSURE
        if kind == OBSTRUCTION and PATCHES.name in images:
            return kind if has_one_patch(images) else UNSURE
        return kind

    def _is_beyond_range(self, batch: Table) -> bool:
        """Return whether most images have a reading outside the whole range of the reference's."""
        if PICTURE.name not in batch:
            return False
        usual, median = PICTURE.of(self._sample), np.median(PICTURE.of(batch), 0)
        return bool(np.any((median < usual.min(0)) | (median > usual.max(0))))

    def _changes(
        self, batch: Table, probabilities: np.ndarray, evidence: Evidence, novelty: Novelty | None
    ) -> list[str]:
        """Return the causes that fit a change which is no fault, the likeliest first."""
        changes = []
        is_too_novel = novelty is not None and novelty.rise > _RISE_BEYOND_MIX
        may_be_a_mix = not evidence.significant and not is_too_novel
        if may_be_a_mix and self._is_other_mix(batch):
            changes.append(CLASS_MIX)
        min_share = self._limits.min_new_conditions if novelty else 0
        if NEW_CONDITIONS in evidence.likely and self._comes_and_goes(probabilities, min_share):
            changes.append(NEW_CONDITIONS)
        usual = ByClass.fit(_spread_of_content(self._sample), self._sample["class"])
        _, errors = usual.excess(_spread_of_content(batch), batch["class"])
        if novelty or errors[0] > self._limits.novel_errors:
            changes.append(UNFAMILIAR)
        return changes

    def _is_other_mix(self, batch: Table) -> bool:
        """Return whether the classes come in other shares, and each image is usual for its class."""
        old, new = map(self.marginals.class_counts, (self.marginals.rows, batch))
        if counts.p_values(old, new)[1] > self._limits.mix_level:
            return False
        usual = OUTLIERS.tested(self._sample)
        excess, _ = ByClass.fit(usual, self._sample["class"]).excess(
            OUTLIERS.tested(batch), batch["class"]
        )
        return bool(excess[0] < _USUAL_OUTLIERS * usual.std())

    def _comes_and_goes(self, probabilities: np.ndarray, min_share: float) -> bool:
        """Return whether new conditions show in over `min_share` of the images, and spare many others.

        Night and weather spare some images. A change in all of them may as well be the camera's.
        """
        kinds = np.array(self.classifier.kinds)
        new = probabilities[:, kinds == NEW_CONDITIONS].sum(1)
        spared = probabilities[new < _NOT_NEW]
        if np.mean(new > _NEW) <= min_share or len(spared) < _SPARED * len(new):
            return False
        return bool(spared[:, ~np.isin(kinds, NO_FAULT)].sum(1).mean() < _SPARED_FAULTINESS)

    @property
    def _limits(self) -> Limits:
        return limits_for(self.calibration)

    @cached_property
    def _sample(self) -> Table:
        return self.rows.thinned(MAX_SAMPLE_ROWS)

    @cached_property
    def _usual(self) -> UsualProbabilities:
        probabilities = self.probabilities(self._sample)
        min_rise = self._limits.min_rise
        return UsualProbabilities(
            self.classifier.kinds, probabilities, self._sample["class"], min_rise
        )

    @cached_property
    def _usual_novelty(self) -> UsualNovelty:
        return UsualNovelty(self._sample, self.classifier.kinds)

    @cached_property
    def _strange_odds(self) -> float:
        """The log odds of not being clean above which an image `looks_strange`."""
        median, high = np.quantile(self.classifier.unclean_odds(self._sample), [0.5, 0.99])
        return float(max(_SURE_LOG_ODDS, high + (high - median) / 2))

    @cached_property
    def _is_fixed(self) -> bool:
        """Whether most of the reference's images match its template best where they are."""
        if self.template is None:
            return False
        distances = np.abs(REGISTRATION.of(self._sample)[:, 2:]).max(1)
        return bool(np.mean(distances <= _SAME_PLACE) > 0.5)


def _of_recognised_fault(fault: str, evidence: Evidence, facts: Facts) -> Diagnosis:
    """Return the diagnosis of a fault that the classifier recognised, and that no measurement shows."""
    # A plain wall has no detail but its noise. Without that it looks smudged, though nothing is hidden.
    if fault == OBSTRUCTION and facts.has_lost_grain:
        fault = COMPRESSION
    is_sure = evidence.steady_rise > _SURE_RISE
    # A foggy day is steady too, but it spares what is near, and so leaves some doubt.
    is_plain = is_sure if fault == HAZE else evidence.is_steady
    kinds = [fault, *evidence.suspects]
    return Diagnosis.of(kinds, is_fault=True, is_plain=is_plain, is_sure=is_sure)


def _in_order(facts: Facts, recognised: str | None) -> list[str]:
    """Return the measured faults and the one that the classifier recognised, the cause first."""
    first = facts.kinds[0]
    if first == WRONG_VIEW or facts.is_overlaid:  # No fault of the whole picture adds edges.
        return facts.kinds
    if facts.is_covered and recognised in (BRIGHTNESS, CONTRAST, COLOUR):
        return facts.kinds

    # A fault of the whole picture explains a changed area, and is the news beside a move. But the readings
    # that are off must not contradict it. Haze and compression have none of their own.
    of_readings = [kind for kind in facts.kinds if kind in _OF_PICTURE]
    is_consistent = not of_readings or recognised in (*of_readings, HAZE, COMPRESSION)
    if recognised is not None and recognised in _OF_PICTURE and is_consistent:
        return [recognised, *facts.kinds]
    if first not in (GEOMETRY, OBSTRUCTION) and len(of_readings) > 1:  # They name no single cause.
        return [UNSURE, *facts.kinds]
    return facts.kinds


def _is_resized(batch: Table) -> bool:
    """Return whether most images come in one size, which is not the reference's."""
    if OTHER_SIZE not in batch:
        return False
    sizes, counts_of_sizes = np.unique(batch[OTHER_SIZE], axis=0, return_counts=True)
    return bool(sizes[counts_of_sizes.argmax()].any() and counts_of_sizes.max() > len(batch) / 2)


def _match_in_place(scaled: Table) -> float:
    """Return how well the median image matches the template without any move."""
    return np.median(REGISTRATION.of(scaled)[:, 0])


def _spread_of_content(scaled: Table) -> np.ndarray:
    """Return the log of the mean square of the model's features, with shape (n_images, 1)."""
    return np.log1p(np.square(content_of(scaled)).mean(1, keepdims=True))
