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

from ..cautions import caution
from ..explain.causes import Causes
from ..images.form import Form
from ..images.inference import infer_spec
from ..images.labels import UNKNOWN, encode, per_image
from ..images.pictures import Views
from ..images.preprocess import Preprocess
from ..images.reading import Batch
from ..images.spec import ImageSpec, network_input
from ..images.spool import Spool
from ..networks import backends
from ..networks.fit import fit_abn, fit_branch
from ..networks.hub import Named
from ..networks.network import BuiltIn, Network, Watched
from ..networks.training import Training
from ..networks.weights import built_in, parts_of
from ..signals import families
from ..signals.classes import match_classes
from ..signals.extractor import Extractor
from ..signals.monitor import Monitor, group_codes
from ..signals.reference import Reference
from ..signals.scenes import Scenes, identify
from ..signals.split import split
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


class _Survey(NamedTuple):
    """What one pass over the reference tells. `codes` index the distinct label `values`."""

    spec: ImageSpec
    identities: Signals
    values: list[Any]
    codes: np.ndarray
    groups: np.ndarray | None
    tested: list[str]


def fit(x_ref: Any, backend: str, settings: Settings, recipe: Recipe) -> Fitted:
    seed = settings.seed
    families.resolve(recipe.signals)
    backends.load(backend).pick_device(settings.device)
    training = Training(
        recipe.epochs,
        64,
        recipe.learning_rate,
        recipe.optimizer,
        seed,
        settings.device,
        settings.verbose,
    )
    network = _given_network(recipe, backend, settings.device)
    with Spool(seed) as spool:
        spec, identities, values, codes, groups, tested = _survey(
            x_ref, network, spool, settings, recipe
        )
        scenes = Scenes.fit(identities, len(values), seed)
        trains = network is None or network.needs_branch
        share = recipe.train_size or (
            0.5 if trains else 0.3 if families.needs_fitting(tested) else 0
        )
        most = MAX_FITTED if network and not recipe.train_size else len(spool)
        fitted, held = split(scenes.units(identities, groups), codes, share, most, seed)

        if network is None:
            network = BuiltIn(
                *parts_of(fit_abn(spool, fitted, codes, backend, training)),
                backend,
                settings.device,
            )
        elif isinstance(network, Watched) and network.needs_branch:
            some = fitted[: 5 * MAX_FITTED]
            fit_branch(
                network,
                map(network_input, spool.batches(some, settings.batch_size)),
                codes[some],
                training,
            )

        # With nothing held out, the fit serves explanations alone, and no test depends on it.
        examples = (fitted if len(fitted) else held)[:MAX_FITTED]
        extractor = Extractor(spec, network)
        raw = _measured(spool, examples, extractor.measure, "Fitting", settings)
        extractor.fit(raw, held_out=len(fitted) > 0)
        rows = _measured(
            spool, held, lambda v: extractor.finish(extractor.measure(v)), "Reference", settings
        )
        causes = Causes.fit(extractor, spool, examples, seed)

    classes, extractor.labels = match_classes(
        values,
        codes[held],
        rows["predicted"],
        raw["perception"].shape[1],
        network.names,
        recipe.model is None,
    )
    rows.columns.update(
        digest=identities["digest"][held],
        label=extractor.codes([*values, None])[codes[held]],
        group=np.full(len(held), UNKNOWN) if groups is None else groups[held],
    )
    reference = Reference(rows, tested, extractor.tolerances, extractor.kept)
    if settings.verbose and reference.accuracy is not None:
        tqdm.write(
            f"Held-out accuracy: {reference.accuracy:.1%} on {len(rows):,} images", file=sys.stderr
        )
    # An image that stands in the reference too is a common one, such as a blank frame, and must count.
    known = np.setdiff1d(identities["digest"], rows["digest"])
    return Fitted(Monitor(extractor, scenes, reference, known, classes), causes)


def _survey(
    x_ref: Any,
    network: Network | None,
    spool: Spool,
    settings: Settings,
    recipe: Recipe,
) -> _Survey:
    """Read the reference into the spool. Mistakes that the first batch can show are raised there."""
    tested: list[str] = []

    def take(batch: Batch) -> None:
        views = {name: view for name, view in batch.views.items() if name != "frame"}
        if not spool.seen:
            tested.extend(families.resolve(recipe.signals, list(views)))
            if isinstance(network, Watched):
                network.survey(network_input(views)[:8], recipe.layer)
                if not network.needs_branch:
                    recipe.refuse(_TRAINING, "the ABN is already trained")
        found = identify(views)
        spool.add(views, list(zip(batch.context["label"], found["digest"], found["fingerprint"])))

    wanted = _wanted(recipe, network)
    spec = infer_spec(
        x_ref, wanted, take, settings.batch_size, settings.verbose, recipe.x_ref_preprocessed
    )
    labels, digests, fingerprints = zip(*spool.notes)
    if recipe.y_ref is not None:
        labels = per_image(recipe.y_ref, spool.seen, "y_ref")[spool.arrived]
    elif network is None and len(set(labels)) > max(len(labels) / 2, 10):
        caution(
            "Most images have a label of their own, so the source's labels are taken as names and ignored."
        )
        labels = (None,) * len(labels)
    groups = group_codes(recipe.groups, spool.seen)
    identities = Signals({"digest": np.array(digests), "fingerprint": np.array(fingerprints)})
    return _Survey(
        spec, identities, *encode(labels), None if groups is None else groups[spool.arrived], tested
    )


def _measured(
    spool: Spool,
    indices: np.ndarray,
    measure: Callable[[Views], Any],
    title: str,
    settings: Settings,
) -> Signals:
    parts = []
    with tqdm(
        total=len(indices), desc=title, unit="image", delay=1, disable=not settings.verbose
    ) as bar:
        for views in spool.batches(indices, settings.batch_size):
            parts.append(Signals(measure(views)))
            bar.update(len(parts[-1]))
    return Signals.concatenate(parts)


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


def _wanted(recipe: Recipe, network: Network | None) -> ImageSpec:
    spec = ImageSpec(as_preprocess(recipe.preprocess_fn, recipe.preprocess_batch_fn))
    if recipe.input_shape is not None:
        spec = replace(spec, given=Form.of(np.empty((0, *recipe.input_shape))))
    if isinstance(network, BuiltIn):
        shape = network.architecture
        return replace(spec, size=(shape.height, shape.width), channels=shape.channels)
    return replace(spec, own_model=True, prepare=network.prepare) if network else spec
