"""One condition's normal, and the way from a batch's signals to a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..calibration.exact import ExactTest
from ..calibration.periods import FEWEST_PERIODS, Periods, real_order
from ..calibration.runs import RunTest
from ..calibration.scenes import Draws, Scenes
from ..diagnosis.classifier import CauseClassifier
from ..diagnosis.diagnoser import Diagnoser
from ..diagnosis.independent import DrawDiagnoser
from ..diagnosis.periodic import RunDiagnoser
from ..diagnosis.result import Diagnosis, Status
from ..images.labels import UNKNOWN
from ..signals.families import FAULTS, TONE, Family, answer_of
from ..signals.table import Signals
from ..simulate.kinds import FROZEN_FEED, OBSTRUCTION
from ..stats import tails
from ..stats.paths import SMALLEST_P
from ..table import Table
from .scaler import Scaler
from .settings import Settings
from .verdict import FROZEN, Calibration, Verdict

# A column: on which condition's scale an image is, where there are several.
CONDITION = "condition"
# The share of blank frames that means a covered view. A feed's nights may be blank too.
_COVERED = {"independent": 0.5, "periods": 0.9}
_OUT_OF_RANGE = 2 * 255  # An image's mean level that only a wrong scale gives, and no simulation.


@dataclass(frozen=True)
class Reference:
    """It never changes: an update gives a new one.

    `rows` are the reference's scaled signals, in order where there are `periods`. `labelled` holds
    what the accuracy estimate needs of them, and outlives updates. `seen` counts all images ever
    offered, and `known` holds the sorted digests of those that were fitted on. An image with a fault
    score over its `ceiling` is plainly faulty; updates do not move that. With `guessed_labels`,
    nothing but their being subfolders says that the labels are classes. `picture` is the mean of
    the reference's images as it is displayed, in bytes. Unless the network was `trained_here`, it
    may have trained on the reference. `errors` holds the mean error of each label or output, where
    the model has such and they were known.
    """

    rows: Table
    families: Sequence[Family]
    periods: Periods | None
    scaler: Scaler
    scenes: Scenes
    causes: CauseClassifier
    ceiling: np.ndarray
    labelled: Table
    known: np.ndarray
    seen: int
    guessed_labels: bool = False
    picture: np.ndarray | None = None
    trained_here: bool = False
    errors: np.ndarray | None = None

    @property
    def calibration(self) -> Calibration:
        return "periods" if self.periods else "independent"

    @property
    def accuracy(self) -> float | None:
        rows = self.labelled
        return float((rows["predicted"] == rows["label"]).mean()) if len(rows) else None

    @property
    def shortfall(self) -> str | None:
        """What the reference lacks, in sentences, if it is too short to show its own variation."""
        return self.periods.shortfall if self.periods else None

    @property
    def is_too_short(self) -> bool:
        return self.periods is not None and self.periods.count < FEWEST_PERIODS

    @cached_property
    def exact(self) -> ExactTest:
        """On the rows that the network never saw. With periods, it only describes."""
        rows = self.rows.take(self.rows["held_out"]) if self.periods else self.rows
        return ExactTest(rows, self.families, self.scaler.tolerances)

    @cached_property
    def runs(self) -> RunTest:
        assert self.periods
        return RunTest(self.rows, self.families, self.periods)

    @cached_property
    def diagnoser(self) -> Diagnoser:
        if self.periods:
            return RunDiagnoser(self.rows, self.causes, self.scaler.template)
        return DrawDiagnoser(self.exact, self.ceiling, self.causes, self.scaler.template)

    def testing_against(self, rows: Table) -> Reference:
        """Other rows on this scale, for one test. An alarm is diagnosed as before."""
        other = replace(self, rows=rows)
        vars(other)["diagnoser"] = self.diagnoser
        return other

    def relabelled(self, labels: np.ndarray) -> Reference:
        rows = self.rows.with_columns({"label": labels})
        return replace(self, rows=rows, labelled=labelled_of(rows))

    def scale(self, signals: Signals) -> Signals:
        """An encoder's signals as every other method takes them."""
        return self.scaler(signals, for_periods=self.periods is not None)

    def is_known(self, signals: Table) -> np.ndarray:
        digests = signals["digest"]
        if not len(self.known):
            return np.zeros(len(digests), bool)
        place = np.searchsorted(self.known, digests).clip(max=len(self.known) - 1)
        return self.known[place] == digests

    def diagnose(self, scaled: Table, fired: Sequence[str]) -> Diagnosis:
        """For the images on which these families fired."""
        if FROZEN in fired:
            return Diagnosis(FROZEN_FEED, [], True)
        if self.scenes.is_featureless(scaled).mean() > _COVERED[self.calibration]:
            return Diagnosis(OBSTRUCTION, [], True, is_blank=True)
        tone = TONE.named(
            self.scaler.whitenings[TONE.name].undo(TONE.of(scaled)), self.scaler.shape
        )
        if 32 * np.abs(tone["means"][:, 0]).max() > _OUT_OF_RANGE:
            return Diagnosis("brightness", [], True)
        return self.diagnoser(scaled, fired)

    def test(self, scaled: Table, settings: Settings) -> Verdict:
        draws, known = self.scenes.draws(scaled), self.is_known(scaled)
        counted = np.sort(draws.counted[~known[draws.counted]])
        if self.periods and not known.all():
            evidence = real_order(scaled, self.scenes)
            evidence = evidence[~known[evidence]]
            ordered = scaled.take(evidence)
            found = self.runs.p_values(ordered, self.scenes.numbers(ordered))
        else:
            found, evidence = self._test_draws(scaled, draws, counted, known, settings)
        if draws.frozen:
            found = {FROZEN: SMALLEST_P, **found}
        fired = sorted((k for k, p in found.items() if p < settings.p_val), key=found.__getitem__)
        distance = 0.0
        if len(evidence):
            answer = answer_of(scaled)
            measured = scaled.only([answer.name]).take(
                counted if len(counted) and not self.periods else evidence
            )
            distance = self.exact.largest_distance(answer, measured)
        blind = not len(evidence if self.periods else counted) or (
            not self.periods and self.exact.smallest_p(len(counted)) >= settings.p_val
        )
        status: Status = "unknown" if blind or self.is_too_short else "normal"
        diagnosis = None
        if fired:
            diagnosis = self.diagnose(scaled.take(evidence) if len(evidence) else scaled, fired)
        return Verdict(
            status=diagnosis.status if diagnosis else status,
            diagnosis=diagnosis,
            is_drift=bool(fired) and (distance >= settings.min_distance or draws.frozen),
            calibration=self.calibration,
            threshold=settings.p_val,
            fired=fired,
            n_images=len(scaled),
            n_counted=len(counted),
            cautions=list(
                self._cautions(len(counted), int(known.sum()), blind and not fired, settings.p_val)
            ),
            families=found,
            distance=distance,
            evidence=evidence,
        )

    def _test_draws(
        self,
        scaled: Table,
        draws: Draws,
        counted: np.ndarray,
        known: np.ndarray,
        settings: Settings,
    ) -> tuple[dict[str, float], np.ndarray]:
        """The exact test on one image of each draw, and a look at every frame of the longer draws."""
        found = dict.fromkeys((family.name for family in self.families), 1.0)
        if len(counted):
            batch = scaled if len(counted) == len(scaled) else scaled.take(counted)
            found = self.exact.p_values(batch, settings.seed)
        held = np.flatnonzero((np.bincount(draws.of_image)[draws.of_image] > 1) & ~known)
        if FAULTS not in self.families or not len(held):
            return found, counted
        # Their share follows their number, so that one pair of twins costs a large batch nothing.
        share = min(len(held) / len(scaled), 0.5)
        found = {name: min(p / (1 - share), 1.0) for name, p in found.items()}
        scores, evidence = [family for family in self.families if family.is_score], counted
        for family in scores:
            each = self.exact.extrapolated(family, scaled.take(held))
            p = float(tails.simes(each)) * len(scores) / share
            found[family.name] = min(found[family.name], p)
            evidence = np.flatnonzero(~known) if p < settings.p_val else evidence
        return found, evidence

    def _cautions(self, n: int, known: int, blind: bool, p_val: float) -> Iterator[str]:
        m = len(self.rows)
        if known:
            yield f"{known} image(s) were left out of the test, because the detector was fitted on them."
        if blind:
            yield (
                f"No alarm is possible at p_val={p_val} with {n} counted image(s) against a reference "
                f"of {m}. Pass a larger batch."
            )
        if self.periods and self.periods.shortfall:
            yield self.periods.shortfall
        if not self.periods and 2 * n > m:
            yield (
                f"The batch ({n} images) is large beside the reference ({m}). The false-alarm rate holds "
                "on average over references, but this one's chance quirks will show in every such batch."
            )


def as_rows(scaled: Table) -> Table:
    """Only the columns that a reference keeps."""
    unkept = ("name", "time", "group", "fingerprint", "contrast", "tiles", CONDITION)
    return Table(scaled.without(unkept).columns)


def picture_of(shown: np.ndarray | None, scenes: Scenes) -> np.ndarray | None:
    """The mean of only a few pictures would give them away, and is not kept."""
    if shown is None or scenes.copy_radius is None:
        return None
    return np.rint(255 * shown).astype(np.uint8)


def labelled_of(rows: Table) -> Table:
    known = (rows["label"] != UNKNOWN) & rows.columns.get("held_out", True)
    return rows.only(["label", "predicted", "confidence"]).take(known)
