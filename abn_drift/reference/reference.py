"""The reference of one condition, and the way from a batch's signals to a verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..calibration.base import Calibration
from ..calibration.batch import BatchTest, ScaledBatch
from ..calibration.frozen import FROZEN
from ..calibration.marginals import Marginals
from ..calibration.scenes import Scenes
from ..calibration.sequential import SequentialTest
from ..diagnosis.classifier import CauseClassifier
from ..diagnosis.diagnoser import MAX_SAMPLE_ROWS, Diagnoser
from ..diagnosis.result import Status
from ..images.context import OTHER_SIZE
from ..images.labels import UNKNOWN
from ..signals.families import answer_of
from ..signals.family import Family
from ..signals.memory import STRANGE_PATCHES, STRANGE_PLACES
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..stats.significance import SMALLEST_P
from ..table import Table
from ..view import model as view
from .harm import MIN_LABELLED, HarmEstimator
from .scaler import Scaler
from .settings import Settings
from .strangeness import Strangeness
from .verdict import Verdict

# Where there are several conditions, this column says on whose scale each image is.
CONDITION = "condition"
# This column of the rows holds each one's index in `x_ref`, or `UNKNOWN` if it was added later.
INDEX = "index"
# A reference keeps none of these. They tell of single images, and the tests need none.
_UNKEPT_COLUMNS = (
    *("name", "time", "group", "fingerprint", "contrast", "tiles", OTHER_SIZE, CONDITION),
    *(STRANGE_PLACES, STRANGE_PATCHES),
    *(view.CHANGED_CELLS, view.REPLACED_CELLS, view.NEW_EDGES, view.DEVIATIONS),
)
_MIN_ROWS = 2  # No test is possible against fewer held-out rows.


@dataclass(frozen=True)
class Reference:
    """What one condition of a feed looks like. It never changes: an update gives a new one.

    Attributes
    ----------
    rows : Table
        The scaled signals that batches are compared with. Their column "held_out" says which images the
        network never trained on.
    families : sequence of Family
        Those that are tested.
    calibration : Calibration
    scaler : Scaler
    scenes : Scenes
    cause_classifier : CauseClassifier
    ceiling : ndarray of shape (n_scores,)
        An image with a fault score above this is plainly faulty. Updates do not move it.
    labelled : Table
        The "label", "predicted" and "confidence" of the held-out images that have a label. The accuracy
        estimate rests on these, and they outlive updates.
    fitted_digests : ndarray
        The sorted digests of the images that were fitted on.
    n_seen : int
        The number of images that `rows` is a sample of.
    guessed_labels : bool
        Whether the labels are subfolders that were only assumed to be classes.
    picture : uint8 ndarray of shape (height, width, channels), optional
        The mean of the images, as it is displayed.
    trained_here : bool
        Whether the fit trained the network. If not, it may have been trained on the reference.
    errors : ndarray, optional
        The mean error of each label or output, where the model has such and their truth was given.
    """

    rows: Table
    families: Sequence[Family]
    calibration: Calibration
    scaler: Scaler
    scenes: Scenes
    cause_classifier: CauseClassifier
    ceiling: np.ndarray
    labelled: Table
    fitted_digests: np.ndarray
    n_seen: int
    guessed_labels: bool = False
    picture: np.ndarray | None = None
    trained_here: bool = False
    errors: np.ndarray | None = None

    @property
    def accuracy(self) -> float | None:
        """The model's accuracy on the labelled images, or None if there are none."""
        if not len(self.labelled):
            return None
        return float((self.labelled["predicted"] == self.labelled["label"]).mean())

    @property
    def shortfall(self) -> str | None:
        """What the reference lacks, in sentences, if it is too short to show its own variation."""
        return self.calibration.shortfall

    @cached_property
    def marginals(self) -> Marginals:
        """The distribution of each signal in the held-out rows."""
        is_held_out = self.rows["held_out"]
        rows = self.rows if is_held_out.all() else self.rows.take(is_held_out)
        return Marginals(rows, self.scaler.tolerances)

    @property
    def unseen_rows(self) -> Table:
        """The rows that the model itself never trained on. An attention branch may have."""
        return self.marginals.rows if self.trained_here else self.rows

    @cached_property
    def sample(self) -> Table:
        """An evenly spaced sample of the held-out rows, for what would be slow on all of them."""
        return self.marginals.rows.thinned(MAX_SAMPLE_ROWS)

    @cached_property
    def strangeness(self) -> Strangeness:
        """The scores that rank single images."""
        return Strangeness(self.sample, self.cause_classifier, bool(self.scaler.score_scale))

    @cached_property
    def harm_estimator(self) -> HarmEstimator | None:
        """The estimator of the model's accuracy on a batch, or None if there are too few labels."""
        if len(self.labelled) < MIN_LABELLED:
            return None
        return HarmEstimator(
            self.sample, self.labelled, self.strangeness.fault_score, self.calibration
        )

    @cached_property
    def batch_test(self) -> BatchTest:
        """The calibration's test of batches against the rows."""
        return self.calibration.batch_test(
            self.rows, self.marginals, self.families, self.trained_here
        )

    @cached_property
    def diagnoser(self) -> Diagnoser:
        """The diagnoser that names the cause of an alarm against this reference."""
        return Diagnoser(
            self.rows,
            self.marginals,
            self.calibration,
            self.scenes,
            self.cause_classifier,
            self.ceiling,
            self.scaler.template,
        )

    def sequential_test(self, ert: float, seed: int, alarm: Alarm | None = None) -> SequentialTest:
        """Return the calibration's test of a stream. `alarm` holds its tables, if it has any yet."""
        return self.calibration.sequential_test(self.batch_test, ert, seed, alarm)

    def scale(self, signals: Signals) -> Signals:
        """Return an encoder's raw signals on this reference's scale, as the other methods take them."""
        return self.scaler.transform(signals, self.calibration.extra_families)

    def is_known(self, signals: Table) -> np.ndarray:
        """Return whether the detector was fitted on each image."""
        known, digests = self.fitted_digests, signals["digest"]
        if not len(known):
            return np.zeros(len(digests), bool)
        places = np.searchsorted(known, digests).clip(max=len(known) - 1)
        return known[places] == digests

    def test(self, scaled: Table, settings: Settings) -> Verdict:
        """Test a batch of scaled signals.

        If any family fires, the status is "changed" until `diagnosed` has looked for a fault.
        """
        scaled, cautions = self.calibration.with_groups_that_count(scaled)
        batch = ScaledBatch(scaled, self.scenes, self.scenes.units(scaled), self.is_known(scaled))
        outcome = self.batch_test.run(batch, settings.p_val, settings.seed)
        p_values = outcome.p_values
        if batch.units.frozen:
            p_values = {FROZEN: SMALLEST_P, **p_values}
        strongest_first = sorted(p_values, key=p_values.__getitem__)
        fired = [name for name in strongest_first if p_values[name] < settings.p_val]

        distance = 0.0
        if len(outcome.measured):
            answer = answer_of(scaled)
            answers = scaled.only([answer.name]).take(outcome.measured)
            distance = self.marginals.largest_distance(answer, answers)
        is_large_enough = distance >= settings.min_distance or batch.units.frozen

        status: Status = "normal"
        if fired:
            status = "changed"
        elif not outcome.can_alarm or self.calibration.is_too_short:
            status = "unknown"
        cautions += self._cautions(batch, outcome.can_alarm or bool(fired), settings.p_val)
        return Verdict(
            status=status,
            is_drift=bool(fired) and is_large_enough,
            calibration=self.calibration.name,
            threshold=settings.p_val,
            fired=fired,
            n_images=len(scaled),
            n_counted=len(batch.counted),
            cautions=[*cautions, *outcome.cautions],
            families=p_values,
            distance=distance,
            evidence=outcome.evidence,
        )

    def diagnosed(self, scaled: Table, verdict: Verdict) -> Verdict:
        """Return the verdict of `test` on these images, with its diagnosis and final status if any fired."""
        if not verdict.fired:
            return verdict
        evidence = scaled.take(verdict.evidence) if len(verdict.evidence) else scaled
        diagnosis = self.diagnoser.diagnose(evidence, verdict.fired)
        return replace(verdict, status=diagnosis.status, diagnosis=diagnosis)

    def with_labels(self, labels: np.ndarray) -> Reference:
        """Return the reference with these indices of classes as the labels of its rows."""
        rows = self.rows.with_columns({"label": labels})
        return replace(self, rows=rows, labelled=labelled_of(rows))

    def with_added(self, scaled: Table, rule: dict[str, int], seed: int) -> Reference:
        """Return the reference with more rows, by {"last": N} or {"reservoir_sampling": N}.

        It takes whatever it is given, and without labels. `ReferenceSet.update` decides what may be added.
        """
        count = len(scaled)
        if not count:
            return self
        new = as_rows(scaled).with_columns({"label": np.full(count, UNKNOWN)})
        ((name, size),) = rule.items()
        if name == "reservoir_sampling":
            rows = self.calibration.merge_reservoir(self.rows, self.n_seen, new, size, seed)
        else:
            rng = np.random.default_rng([seed, self.n_seen])
            new = new.take(self.calibration.in_row_order(np.arange(count), rng))
            rows = Table.concatenate([self.rows, new]).take(slice(-size, None))
        if rows["held_out"].sum() < _MIN_ROWS:
            return self
        calibration = self.calibration.resized(len(self.rows), len(rows))
        return replace(self, rows=rows, calibration=calibration, n_seen=self.n_seen + count)

    def thinned(self, max_rows: int) -> Reference:
        """Return the reference with at most `max_rows` rows, evenly spaced."""
        step = math.ceil(len(self.rows) / max_rows)
        if step == 1:
            return self
        # A copy, so that the rest is freed.
        rows = self.rows.take(np.arange(0, len(self.rows), step))
        return replace(self, rows=rows, calibration=self.calibration.thinned(step))

    def _cautions(self, batch: ScaledBatch, can_alarm: bool, p_val: float) -> list[str]:
        cautions = []
        if n_known := np.count_nonzero(batch.is_known):
            cautions.append(
                f"{n_known} image(s) were left out of the test, because the detector was fitted on them."
            )
        if not can_alarm:
            cautions.append(
                f"No alarm is possible at p_val={p_val} with {len(batch.counted)} counted image(s) "
                f"against a reference of {len(self.rows)}. Pass a larger batch."
            )
        if self.shortfall:
            cautions.append(self.shortfall)
        return cautions


def as_rows(scaled: Table, is_held_out: np.ndarray | None = None) -> Table:
    """Return scaled signals as a reference keeps them. By default, the network trained on none of them."""
    if is_held_out is None:
        is_held_out = np.ones(len(scaled), bool)
    kept = scaled.without(_UNKEPT_COLUMNS).columns
    return Table({INDEX: np.full(len(scaled), UNKNOWN), **kept, "held_out": is_held_out})


def labelled_of(rows: Table) -> Table:
    """Return what the accuracy estimate needs of the held-out rows that have a label."""
    is_usable = (rows["label"] != UNKNOWN) & rows["held_out"]
    return rows.only(["label", "predicted", "confidence"]).take(is_usable)


def picture_of(shown: np.ndarray | None, scenes: Scenes) -> np.ndarray | None:
    """Return a mean image within 0-1 as bytes, or None if so few pictures make it that it shows them."""
    if shown is None or scenes.has_few_pictures:
        return None
    return np.rint(255 * shown).astype(np.uint8)
