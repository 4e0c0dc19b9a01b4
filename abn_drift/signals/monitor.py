"""All that is fitted, and the way from a batch's signals to a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..images.labels import UNKNOWN, encode, per_image
from ..images.preprocess import Preprocess
from ..state import State
from ..stats.paths import SMALLEST_P
from .extractor import Extractor
from .reference import Reference, Verdict, sample
from .scenes import Scenes
from .table import Signals


class Judgement(NamedTuple):
    """`counted` holds one image for each unit of evidence. `known` images were left out."""

    verdict: Verdict
    counted: Signals
    known: int
    frozen: bool
    reference: Reference

    def cautions(self, p_val: float) -> Iterator[str]:
        n, m = len(self.counted), len(self.reference.rows)
        if self.known:
            yield f"{self.known} image(s) were left out of the test, because the detector was fitted on them."
        if not self.frozen and (not n or self.reference.smallest_p(n) >= p_val):
            yield (
                f"No alarm is possible at p_val={p_val} with {n} counted image(s) against a reference "
                f"of {m}. Pass a larger batch."
            )
        if 2 * n > m:
            yield (
                f"The batch ({n} images) is large beside the reference ({m}). The false-alarm rate holds "
                "on average over references, but this one's chance quirks will show in every such batch."
            )


def group_codes(groups: Any, n: int) -> np.ndarray | None:
    return None if groups is None else encode(per_image(groups, n, "groups"))[1].clip(0)


@dataclass(frozen=True)
class Monitor:
    """`known` holds the sorted digests of images that were fitted on. `classes` names the outputs."""

    extractor: Extractor
    scenes: Scenes
    reference: Reference
    known: np.ndarray
    classes: list[str]

    def is_known(self, signals: Signals) -> np.ndarray:
        digests = signals["digest"]
        if not len(self.known):
            return np.zeros(len(digests), bool)
        return (
            self.known[np.searchsorted(self.known, digests).clip(max=len(self.known) - 1)]
            == digests
        )

    def count(self, signals: Signals, groups: Any) -> tuple[np.ndarray, int, bool]:
        """The indices of the images that count, how many were known, and if the feed is frozen."""
        units = self.scenes.units(signals, group_codes(groups, len(signals)))
        known = self.is_known(signals)
        return np.sort(units.counted[~known[units.counted]]), int(known.sum()), units.frozen

    def judge(self, signals: Signals, groups: Any, seed: int) -> Judgement:
        indices, known, frozen = self.count(signals, groups)
        counted = signals if len(indices) == len(signals) else signals.take(indices)
        if len(counted):
            verdict = self.reference.test(counted, seed)
        else:
            verdict = Verdict(dict.fromkeys(self.reference.families, 1.0), 0.0)
        if frozen:
            verdict = verdict._replace(families={"frozen": SMALLEST_P, **verdict.families})
        return Judgement(verdict, counted, known, frozen, self.reference)

    def as_reference(self, signals: Signals, groups: Any, seed: int) -> Reference:
        indices, codes = self.count(signals, groups)[0], group_codes(groups, len(signals))
        if len(indices) < 2:
            raise ValueError(
                "Expected at least 2 separate images that the detector was not fitted on, got "
                f"{len(indices)}. Pass more, from other scenes or groups."
            )
        indices = np.random.default_rng(seed).permutation(indices)
        group = np.full(len(indices), UNKNOWN) if codes is None else codes[indices]
        return self.reference.of(
            sample([Signals({**signals.take(indices).columns, "group": group})], seed)
        )

    def state(self) -> State:
        reference = self.reference
        return {
            "extractor": self.extractor.state(),
            "scenes": asdict(self.scenes),
            "reference": {
                "rows": reference.rows.columns,
                "families": reference.families,
                "seen": reference.seen,
                "labelled": reference.labelled.columns,
            },
            "known": self.known,
            "classes": self.classes,
        }

    @classmethod
    def restore(
        cls, state: State, preprocess: Preprocess, model: Any, backend: str, device: Any
    ) -> Monitor:
        extractor = Extractor.restore(state["extractor"], preprocess, model, backend, device)
        saved = state["reference"]
        reference = Reference(
            Signals(saved["rows"]),
            saved["families"],
            extractor.tolerances,
            extractor.kept,
            saved["seen"],
            Signals(saved["labelled"]),
        )
        return cls(
            extractor, Scenes(**state["scenes"]), reference, state["known"], state["classes"]
        )
