"""From a reference's images to a fitted detector."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..explain.causes import Causes
from ..images.form import Form
from ..images.labels import UNKNOWN, encode, per_image
from ..images.preprocess import Preprocess
from ..images.reader import Reader
from ..images.spool import Spool
from ..networks import backends
from ..networks.fit import fit_abn, fit_branch
from ..networks.hub import Named
from ..networks.network import BuiltIn, Network, Watched
from ..networks.training import Training
from ..networks.weights import built_in
from ..signals import families
from ..signals.classes import match_classes
from ..signals.extractor import Extractor
from ..signals.monitor import Monitor, group_codes
from ..signals.reference import Reference
from ..signals.scenes import Scenes, Units, identify
from ..signals.table import Signals
from .options import Recipe, Settings

MAX_FITTED = 2000
_TRAINING = ["epochs", "learning_rate", "optimizer"]


class Fitted(NamedTuple):
    monitor: Monitor
    causes: Causes


def as_preprocess(
    function: Callable[..., Any] | None, batch_function: Callable[..., Any] | None
) -> Preprocess:
    """A PyTorch model inside `preprocess_drift` is swapped for a copy in evaluation mode."""
    if isinstance(function, partial) and hasattr(function.keywords.get("model"), "named_modules"):
        from ..networks.pytorch import frozen_copy

        function = partial(function, model=frozen_copy(function.keywords["model"]))
    return Preprocess(function, batch_function)


def fit(x_ref: Any, backend: str, settings: Settings, recipe: Recipe) -> Fitted:
    seed, verbose = settings.seed, settings.verbose
    families.resolve(recipe.signals)
    backends.load(backend).pick_device(settings.device)
    training = Training(
        recipe.epochs, 64, recipe.learning_rate, recipe.optimizer, seed, settings.device, verbose
    )
    network = _given_network(recipe, backend, settings.device)
    reader = _reader(recipe, network)
    with Spool(seed) as spool:
        for batch in reader.read(
            x_ref, settings.batch_size, verbose, True, recipe.x_ref_preprocessed
        ):
            if not spool.seen:
                tested = families.resolve(recipe.signals, list(batch.views))
                _meet(network, recipe, batch.views.get("inputs", batch.views["pixels"]))
            found = identify(batch.views)
            spool.add(
                batch.views, list(zip(batch.labels, found["digest"], found["fingerprint"].tolist()))
            )
        labels, digests, fingerprints = zip(*spool.notes)
        identities = Signals(
            {"digest": np.array(digests), "fingerprint": np.array(fingerprints, np.float32)}
        )
        if recipe.y_ref is not None:
            labels = per_image(recipe.y_ref, spool.seen, "y_ref")[spool.arrived]
        values, codes = encode(labels)
        groups = group_codes(recipe.groups, spool.seen)
        groups = None if groups is None else groups[spool.arrived]

        scenes = Scenes.fit(identities, seed)
        units = scenes.units(identities, groups)
        trains = network is None or network.needs_branch
        share = recipe.train_size or (
            0.5 if trains else 0.3 if families.needs_fitting(tested) else 0
        )
        most = MAX_FITTED if network and not recipe.train_size else len(spool)
        fitted, held = _split(units, codes, share, most, seed)

        def inputs(indices: np.ndarray) -> Any:
            return (
                v.get("inputs", v["pixels"]) for v in spool.batches(indices, settings.batch_size)
            )

        def measured(indices: np.ndarray, finish: Callable[..., Any], title: str) -> Signals:
            parts = []
            with tqdm(
                total=len(indices), desc=title, unit="image", delay=1, disable=not verbose
            ) as bar:
                for views in spool.batches(indices, settings.batch_size):
                    parts.append(Signals(finish(extractor.measure(views))))
                    bar.update(len(parts[-1]))
            return Signals.concatenate(parts)

        if network is None:
            parts = built_in(fit_abn(spool, fitted, codes, backend, training))
            assert parts
            network = BuiltIn(*parts, backend, settings.device)
        elif isinstance(network, Watched) and network.needs_branch:
            fit_branch(
                network, inputs(fitted[: 5 * MAX_FITTED]), codes[fitted[: 5 * MAX_FITTED]], training
            )
        extractor = Extractor(reader, network)
        # With nothing held out, the fit serves explanations alone, and no test depends on it.
        examples = (fitted if len(fitted) else np.random.default_rng(seed).permutation(held))[
            :MAX_FITTED
        ]
        raw = measured(examples, dict, "Fitting")
        extractor.fit(raw, held_out=len(fitted) > 0)
        if len(fitted):
            rows = measured(held, extractor.finish, "Reference")
        else:
            rest = np.setdiff1d(held, examples)
            parts_ = [
                Signals(extractor.finish(raw.columns)),
                *([measured(rest, extractor.finish, "Reference")] if len(rest) else []),
            ]
            rows = Signals.concatenate(parts_).take(np.argsort(np.concatenate([examples, rest])))
        causes = Causes.fit(extractor, spool, examples, seed)

    outputs = raw["perception"].shape[1]
    own = recipe.model is None
    classes, extractor.labels = match_classes(
        values, codes[held], rows["predicted"], outputs, network.names, own
    )
    rows.columns.update(
        digest=identities["digest"][held],
        label=extractor.codes([values[c] if c != UNKNOWN else None for c in codes[held]]),
        group=np.full(len(held), UNKNOWN) if groups is None else groups[held],
    )
    reference = Reference(rows, tested, extractor.tolerances, extractor.kept)
    if verbose and reference.accuracy is not None:
        tqdm.write(
            f"Held-out accuracy: {reference.accuracy:.1%} on {len(rows):,} images", file=sys.stderr
        )
    # An image that stands in the reference too is a common one, such as a blank frame, and must count.
    known = np.setdiff1d(identities["digest"], rows["digest"])
    return Fitted(Monitor(extractor, scenes, reference, known, classes), causes)


def _given_network(recipe: Recipe, backend: str, device: Any) -> Network | None:
    model = recipe.model
    if model is None:
        recipe.refuse(["layer"], "there is no model= to take it from")
        return None
    own = backends.choose(None, model)
    parts = None if isinstance(model, (str, os.PathLike)) else built_in(model)
    if parts:
        recipe.refuse([*_TRAINING, "layer"], "the ABN is already trained")
        return BuiltIn(*parts, backend, device)
    if own != backend:
        raise ValueError(
            f"Expected a {backend} model for backend={backend!r}, got a {own} one. Leave backend= out."
        )
    return Watched(
        Named.fetch(model) if isinstance(model, (str, os.PathLike)) else model, {}, device
    )


def _reader(recipe: Recipe, network: Network | None) -> Reader:
    reader = Reader(as_preprocess(recipe.preprocess_fn, recipe.preprocess_batch_fn))
    if recipe.input_shape is not None:
        reader.given = Form.of(np.empty((0, *recipe.input_shape)))
    if isinstance(network, BuiltIn):
        shape = network.architecture
        reader = replace(reader, size=(shape.height, shape.width), channels=shape.channels)
    elif network:
        reader = replace(reader, own_model=True, prepare=network.prepare)
    return reader


def _meet(network: Network | None, recipe: Recipe, x: np.ndarray) -> None:
    """Try a user's model on the first images, before the rest are read."""
    if isinstance(network, Watched):
        network.survey(x[:8], recipe.layer)
        if not network.needs_branch:
            recipe.refuse(_TRAINING, "the ABN is already trained")


def _split(
    units: Units, codes: np.ndarray, share: float, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The images to fit on, shuffled, and one image of each other unit, in order. Stratified."""
    rng, total = np.random.default_rng(seed), len(units.counted)
    count = min(max(round(share * total), 1), most) if share else 0
    if total - count < 2:
        raise ValueError(
            f"Expected enough separate images to leave 2 or more for the reference, got {total} "
            f"(of {len(codes)}; a group or a held scene counts once). Pass more, or a lower train_size."
        )
    order = rng.permutation(total)
    order = order[np.argsort(codes[units.counted[order]], kind="stable")]
    is_fitted = np.zeros(total, bool)
    is_fitted[order[((np.arange(count) + rng.random()) * total / max(count, 1)).astype(int)]] = True
    return rng.permutation(np.flatnonzero(is_fitted[units.of_image])), np.sort(
        units.counted[~is_fitted]
    )
