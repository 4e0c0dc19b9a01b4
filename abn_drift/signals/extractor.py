"""From images to signals: the one pass through the network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..images.form import Form
from ..images.labels import UNKNOWN
from ..images.pictures import Views
from ..images.preprocess import Preprocess
from ..images.reading import read
from ..images.spec import ImageSpec, network_input
from ..networks import network as networks
from ..state import State
from ..stats.whitening import TOLERANCE, Whitening
from . import pixels
from .families import FAMILIES
from .scenes import identify
from .table import Signals

Pictures = dict[int, np.ndarray]
Columns = dict[str, np.ndarray]

MAX_CLASSES, KEPT_CLASSES = 256, 64
_LIMIT = 1e6


@dataclass
class Extractor:
    """`kept` lists the model's classes that are tested, where it has too many to test all.

    `labels` maps the text of a user's label to the model's output. `score_scale` holds the median and
    the spread of each scored family's distances; without it, an image's score is the model's doubt.
    """

    spec: ImageSpec
    network: networks.Network
    kept: np.ndarray | None = None
    labels: dict[str, int] = field(default_factory=dict)
    whitenings: dict[str, Whitening] = field(default_factory=dict)
    score_scale: dict[str, list[float]] = field(default_factory=dict)

    def measure(self, views: Views) -> Columns:
        """Raw signals, before anything fitted."""
        response = self.network(network_input(views))
        early = _finite(np.concatenate(response.early, 2))
        perception = _log_odds(response.perception)
        columns = {
            "attention": _log_odds(response.attention),
            "perception": perception,
            "attention_map": _finite(response.map),
            "predicted": perception.argmax(1),
            "confidence": perception.max(1),
            "embedding": _finite(response.embedding),
            "layers": np.hstack([np.log(early[:, 0] + 1e-3), 0.5 * np.log(early[:, 1] + 1e-6)]),
            **self.measure_pixels(views),
        }
        if "vectors" in views:
            columns["vectors"] = views["vectors"]
        return columns

    def measure_pixels(self, views: Views) -> Columns:
        black, white = self.spec.range_of("pixels")
        planes = pixels.planes(views["pixels"], black, white)
        columns = {
            "spectrum": pixels.spectrum(planes),
            "tone": pixels.tone(planes, views["pixels"], black, white),
        }
        columns["layout"], columns["marks"] = pixels.layout_and_marks(planes)
        if "detail" in views:
            columns["detail"] = pixels.spectrum(
                pixels.planes(views["detail"], *self.spec.range_of("detail"))
            )
        return columns

    def fit(self, raw: Signals, held_out: bool) -> None:
        """Fit on measured images. Unless they are `held_out` from the tests, no score uses the fit."""
        if raw["perception"].shape[1] > MAX_CLASSES:
            typical = np.exp(np.minimum(raw["perception"], 0)).mean(0)
            self.kept = np.sort(np.argsort(-typical)[:KEPT_CLASSES])
        for name, family in FAMILIES.items():
            if not family.whitened or name not in raw.columns:
                continue
            rows = raw[name]
            # These two come in units of their own.
            floor = 0.01 * (float(rows.std()) or 1.0) if name in ("embedding", "vectors") else 0.01
            # Scaling alone leaves KS tests as they were, so it may be fitted on tested vectors.
            mixes = name != "marks" and (held_out or name != "vectors")
            self.whitenings[name] = Whitening.fit(rows, mixes, floor)
            if family.scored and held_out:
                spare = max(len(rows) // 4, 1)
                unseen = _distance(
                    Whitening.fit(rows[-max(len(rows) - spare, 1) :], True, floor)(rows[:spare])
                )
                median, high = np.quantile(unseen, [0.5, 0.99])
                self.score_scale[name] = [float(median), max(float(high - median), 0.1)]

    def whiten(self, raw: Columns) -> Columns:
        return {
            k: _finite(self.whitenings[k](v)) if k in self.whitenings else v for k, v in raw.items()
        }

    def finish(self, raw: Columns) -> Columns:
        """Apply what was fitted."""
        columns = self.whiten(raw)
        for name in ("attention", "perception"):
            if self.kept is not None and columns[name].shape[1] > MAX_CLASSES:
                columns[name] = columns[name][:, self.kept]
        scores = [
            (_distance(columns[k]) - median) / spread
            for k, (median, spread) in self.score_scale.items()
        ]
        columns["scores"] = np.column_stack(scores or [-columns["confidence"]])
        columns["score"] = columns["scores"].max(1)
        return columns

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """For each column, how close two values must be to count as tied."""
        found = dict.fromkeys(FAMILIES, TOLERANCE) | {
            k: w.tolerance for k, w in self.whitenings.items()
        }
        spreads = [found[name] / (2 * spread) for name, (_, spread) in self.score_scale.items()]
        return {**found, "score": max(spreads, default=TOLERANCE)}

    def codes(self, labels: Sequence[Any]) -> np.ndarray:
        return np.array([self.labels.get(str(label), UNKNOWN) for label in labels])

    def of_views(self, batches: Iterable[Views]) -> Signals:
        return Signals.concatenate(
            Signals({**self.finish(self.measure(v)), **identify(v)}) for v in batches
        )

    def batches(
        self, x: Any, batch_size: int, verbose: int = 0
    ) -> Iterator[tuple[Signals, np.ndarray]]:
        """Each batch's signals, and its images at the working size."""
        for batch in read(x, self.spec, batch_size, verbose):
            signals = self.of_views([batch.views])
            signals.columns.update(
                label=self.codes(batch.context["label"]), name=batch.context["name"]
            )
            yield signals, batch.views["pixels"]

    def observe(self, x: Any, batch_size: int, verbose: int = 0) -> Signals:
        if isinstance(x, Signals):
            if not len(x):
                raise ValueError("Expected the signals of at least one image, got none.")
            return x
        return Signals.concatenate(signals for signals, _ in self.batches(x, batch_size, verbose))

    def observe_keeping(
        self,
        x: Any,
        batch_size: int,
        verbose: int,
        count: int,
        priority: Callable[[Signals], np.ndarray] | None,
    ) -> tuple[Signals, Pictures]:
        """The signals, and by index the `count` images of highest priority (by default, the last)."""
        if isinstance(x, Signals):
            return self.observe(x, batch_size), {}
        parts, done = [], 0
        best: list[tuple[float, int, np.ndarray]] = []
        for signals, images in self.batches(x, batch_size, verbose):
            indices = done + np.arange(len(signals))
            values = priority(signals) if priority else indices
            best += [
                (values[i], done + i, images[i].copy())
                for i in np.argsort(-values, kind="stable")[:count].tolist()
            ]
            best = sorted(best, key=lambda item: (-item[0], item[1]))[:count]
            parts.append(signals)
            done += len(signals)
        return Signals.concatenate(parts), {index: image for _, index, image in best}

    def canary(self) -> np.ndarray | None:
        """The answer to one made-up image, which shows whether a user's model or function changed.

        None if their functions cannot take that image, or do not give the same answer twice.
        """
        try:
            first, second = self._sing(), self._sing()
        except Exception:  # The user's code may raise anything.
            return None
        return first if _agree(first, second) else None

    def check_canary(self, expected: np.ndarray) -> None:
        try:
            answer = self._sing()
        except Exception as error:
            raise ValueError(
                f"Expected the saved model and preprocess_fn to run, but they raised {error!r}. Define "
                "them in a module that can be imported here, or save with abn_drift.save_detector."
            ) from error
        if not _agree(answer, expected):
            raise ValueError(
                "Expected the model and preprocess_fn that the detector was saved with, but they answer "
                "differently: the save is mixed, or they did not survive it. Restore the folder, or "
                "fit and save again."
            )

    def _sing(self) -> np.ndarray:
        (batch,) = read(self.spec.made_up_image(), self.spec, 1)
        raw = self.measure(batch.views)
        return np.hstack([raw[key] for key in ("perception", "tone", "vectors") if key in raw])

    def state(self) -> State:
        return {
            "reader": _spec_state(self.spec),
            "network": self.network.state(),
            "kept": self.kept,
            "labels": list(self.labels.items()),
            "whitenings": {name: asdict(whitening) for name, whitening in self.whitenings.items()},
            "score_scale": self.score_scale,
        }

    @classmethod
    def restore(
        cls, state: State, preprocess: Preprocess, model: Any, backend: str, device: Any
    ) -> Extractor:
        network = networks.restore(state["network"], model, backend, device)
        saved = state["reader"]
        forms = {key: saved[key] and Form(**saved[key]) for key in ("given", "form")}
        spec = ImageSpec(
            preprocess, prepare=network.prepare, **{**saved, **forms, "size": tuple(saved["size"])}
        )
        whitenings = {name: Whitening(**parts) for name, parts in state["whitenings"].items()}
        return cls(
            spec, network, state["kept"], dict(state["labels"]), whitenings, state["score_scale"]
        )


def _spec_state(spec: ImageSpec) -> State:
    plain = ("own_model", "size", "channels", "detail", "given_bytes", "prepared_white")
    forms = {"given": spec.given and asdict(spec.given), "form": asdict(spec.form)}
    return {**forms, **{key: getattr(spec, key) for key in plain}}


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0.01, atol=0.02)


def _finite(x: np.ndarray) -> np.ndarray:
    """Pixels far out of range can overflow a network. That must read as extreme, not as NaN."""
    return np.maximum(np.fmin(x, np.float32(_LIMIT)), np.float32(-_LIMIT))


def _distance(whitened: np.ndarray) -> np.ndarray:
    """A Mahalanobis distance on a log scale."""
    return np.float32(0.5) * np.log1p(np.einsum("ij,ij->i", whitened, whitened) / whitened.shape[1])


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Each class against the rest. Unlike a probability, it does not saturate."""
    logits = _finite(logits).astype(np.float64)
    top, rows = logits.argmax(1), np.arange(len(logits))
    logits -= logits[rows, top][:, None]
    others = np.exp(logits)
    others[rows, top] = 0
    rest = others.sum(1, keepdims=True)
    odds = logits - np.log1p(rest - others)
    odds[rows, top] = -np.log(rest[:, 0] + 1e-300)
    return odds.astype(np.float32)
