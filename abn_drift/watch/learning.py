"""How a feed gets its normal: from its first frames on the network that all share, or from a detector."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..atomic import make_folder, replace_file
from ..calibration.periods import MIN_DISTINCT_IMAGES
from ..cd import ABNDrift, load_detector, save_detector
from ..fit.detector import fit, given_network
from ..fit.options import FitOptions
from ..images.preprocess import Preprocess
from ..networks import backends
from ..online.monitor import MOST_ROWS
from ..reference.detector import Detector
from ..reference.settings import Settings
from ..signals.encoder import Encoder
from ..state import State, checksum
from ..store import encoders, schema
from ..store.history import History
from ..store.monitors import SHARED, Shelf
from .folders import Frame
from .silence import longest_usual


class Span(NamedTuple):
    """So many `seconds`, or else so many `images`."""

    seconds: float = 0.0
    images: int = 0


class Lessons:
    """An even sample of the frames to learn from, kept without loss in a folder until they are learnt."""

    def __init__(self, folder: Path, history: History, feed: dict[str, Any]) -> None:
        self.folder, self.history, self.feed = folder / "learning" / str(feed["id"]), history, feed

    def rows(self) -> list[Any]:
        return self.history.rows(
            "SELECT * FROM lessons WHERE feed = ? ORDER BY number", self.feed["id"]
        )

    def are_enough(self, span: Span, time: float) -> bool:
        """Before the frame at this time."""
        feed = self.feed
        if feed["images"] < max(span.images, MIN_DISTINCT_IMAGES):
            return False
        return min(time, feed["last"] + longest_usual(feed)) >= feed["first"] + span.seconds

    def add(self, frame: Frame) -> None:
        """When there are too many, every other one goes, and half as many are taken from then on."""
        feed, number = self.feed, self.feed["images"]
        if number == MOST_ROWS * feed["stride"]:
            feed["stride"] *= 2
            self.history.run(
                "DELETE FROM lessons WHERE feed = ? AND number % ?", feed["id"], feed["stride"]
            )
        if number % feed["stride"]:
            return
        is_file = isinstance(frame.picture, str)
        path = self.folder / f"{number}{Path(frame.picture).suffix if is_file else '.png'}"
        if is_file:
            replace_file(path, Path(frame.picture).read_bytes())
        else:
            make_folder(self.folder)
            frame.picture.save(path, compress_level=1)
        self.history.run(
            "INSERT INTO lessons VALUES (?, ?, ?, ?)", feed["id"], number, frame.time, path.name
        )

    def tidy(self) -> None:
        """After a transaction: remove the files that it gave up."""
        kept = {row["file"] for row in self.rows()}
        for path in self.folder.glob("*"):
            if path.name not in kept:
                path.unlink()

    def clear(self) -> None:
        self.history.run("DELETE FROM lessons WHERE feed = ?", self.feed["id"])


class Learner:
    """The first feed to be learnt trains the network, whose detector is saved for all.

    With a `given` detector, nothing is learnt. `model` holds `ABNDrift`'s arguments for a user's model.
    """

    def __init__(
        self,
        folder: Path,
        history: History,
        model: dict[str, Any],
        detector: Path | None,
        allow_pickle: bool,
        backend: str | None,
        device: str | None,
    ) -> None:
        self._folder, self.model, self.backend = folder / "network", model, backend
        self.settings = Settings(verbose=0, device=device)
        self._first: Detector | None = None
        given = load_detector(detector, allow_pickle=allow_pickle)._core if detector else None
        asked = f"--model {model['model']}" if model else None
        if given:
            state = {"is": given.encoder.identity, **schema.dump_references(given.references)}
            asked = f"--detector {checksum(state)[:16]}"
        self._unfitted = None
        before = history.value("SELECT value FROM settings WHERE key = 'network'")
        if history.value("SELECT count(*) FROM parts"):
            if asked and asked != before:
                raise ValueError(
                    f"Expected the network that {folder} was started with ({before or 'its own'}), got "
                    "another. Leave --model and --detector out, or use a new --state."
                )
            self._first = load_detector(self._folder, allow_pickle=allow_pickle)._core
        else:
            if not asked and before:
                raise ValueError(
                    f"Expected {before.split()[0]} again, until {folder} has learnt a feed."
                )
            self._unfitted = None if given else _opened(model, backend, device)
            # It may have trained on frames that are about to be learnt again.
            shutil.rmtree(self._folder, ignore_errors=True)
            history.run("REPLACE INTO settings VALUES ('network', ?)", asked or None)
            self._first = given and self._shared(given)
            if given:
                Shelf(history, SHARED).put("normal", schema.dump_references(given.references))
        self.given = self._first if (asked or before or "").startswith("--detector") else None

    def learn(self, paths: list[Path], times: list[float], density: float) -> Detector:
        """One call at a time, in any thread."""
        first = self._first
        if first is None:
            recipe = FitOptions(**{**self.model, "model": self._unfitted}, times=times)
            backend = self._unfitted.backend if self._unfitted else backends.choose(self.backend)
            self._first = self._shared(fit(paths, backend, self.settings, recipe, density))
            return self._first
        network = first.encoder.network
        detector = fit(
            paths, network.backend, self.settings, FitOptions(model=network, times=times), density
        )
        if not first.encoder.classes:  # Its outputs stand for no classes.
            detector.encoder = replace(detector.encoder, classes=())
        return detector

    def encoder(self, state: State | None) -> Encoder:
        """A feed's, from what `encoders.dump_encoder` gives without the network."""
        assert self._first
        shared = self._first.encoder
        return encoders.encoder_on(shared.network, state, Preprocess()) if state else shared

    def _shared(self, detector: Detector) -> Detector:
        save_detector(ABNDrift(detector), self._folder)
        return detector


def _opened(model: dict[str, Any], backend: str | None, device: str | None) -> Any:
    """Now, so that a wrong name is not found out in two weeks."""
    backend = backends.choose(backend, model.get("model"))
    return given_network(FitOptions(**model), backend, device)
