"""From a reference's images to a fitted detector: who learns from which images, and the encoder."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..calibration.periods import Arrangement, arrange, describe
from ..calibration.scenes import Draws, Scenes
from ..calibration.split import split, split_periods
from ..cautions import caution
from ..images.context import CONTEXT
from ..images.labels import UNKNOWN
from ..images.pictures import Views
from ..images.spool import Spool
from ..networks import backends
from ..networks.fit import fit_abn, fit_branch
from ..networks.heads import CLASSIFICATION
from ..networks.hub import HubModel
from ..networks.network import BuiltIn, Network
from ..networks.onnx_model import OnnxModel
from ..networks.tasks import ASSUMPTIONS
from ..networks.training import Training
from ..networks.user_model import UserModel
from ..networks.weights import built_in, parts_of
from ..reference.detector import Detector
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..reference.settings import Settings
from ..signals import families, tasks
from ..signals.classes import beats_chance, match_classes, output_names
from ..signals.encoder import Encoder
from ..simulate.simulator import Simulator
from ..state import checksum
from ..table import Columns, Table
from . import targets
from .options import TRAINING, FitOptions
from .reference import MAX_FITTED, learn_independent, learn_periods
from .scan import Scan, measure_spooled, survey

_SAMPLE = 4000, 400 * 2**20  # The most images, and bytes, that are kept for simulations.
_FEWEST_SAMPLED = 300


def fit(
    x_ref: Any, backend: str, settings: Settings, recipe: FitOptions, density: float = 1.0
) -> Detector:
    """`density` is the share of a feed's images that `x_ref` holds, evenly spaced."""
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
    given = given_network(recipe, backend, settings.device)
    with Spool(seed) as spool, Spool(seed, *_SAMPLE) as sample:
        found = survey(x_ref, given, spool, sample, settings, recipe)
        signals, codes = found.signals, found.signals["label"]
        scenes = Scenes.fit(signals, len(found.labels), seed)

        def prevalence(network: Network, indices: np.ndarray) -> np.ndarray:
            def measure(views: Views) -> Columns:
                response = network.look(found.spec.network_input(views))
                return {"classes": tasks.prevalence(network.head, response)}

            return measure_spooled(spool, indices, measure, "Reading classes", settings)["classes"]

        def predict() -> np.ndarray | None:
            if given is None or given.head.task != CLASSIFICATION:
                return None
            return prevalence(given, np.arange(len(spool))).argmax(1)

        arranged = arrange(signals, scenes, predict, density * len(spool) / spool.seen, seed)
        share = recipe.train_size or _share(found, given, arranged)
        most = MAX_FITTED if given and not recipe.train_size else len(spool)
        if arranged:
            held = arranged.order
            trained = held[split_periods(arranged.period, codes[held], share, most, seed)]
        else:
            draws = scenes.draws(signals, copies=True)
            trained, held = split(draws, codes, share, most, seed)

        network = _trained(given, spool, trained, found, backend, training, settings)
        encoder = Encoder(found.spec, network, found.measured, identity="")
        if tasks.needs_choice(network.head):
            some = prevalence(network, trained[:MAX_FITTED])
            encoder = replace(
                encoder, kept=tasks.choose_classes(network.head, some, len(network.names))
            )

        def measured(indices: np.ndarray, title: str) -> Table:
            columns = measure_spooled(spool, indices, encoder.measure_network, title, settings)
            return signals.take(indices).with_columns(columns.columns)

        # What a user's model and function do shows only in their answers. The built-in network's
        # weights stand for it on every backend.
        first = measured(np.arange(1), "Reading").without(CONTEXT)
        answers = signals.take([0]).without(CONTEXT) if isinstance(network, BuiltIn) else first
        parts = {"network": network.state(), "kept": encoder.kept, "reference": signals["digest"]}
        identity = checksum({**parts, **answers.columns})[:16]
        encoder = replace(encoder, identity=identity)

        # Each sampled image stands with the spooled one that it is, or follows.
        source = (np.searchsorted(spool.arrived, sample.arrived, "right") - 1).clip(0)
        if arranged:
            simulator = Simulator(sample, source, held, found.spec, found.measured)
            rows = measured(held, "Reference").with_columns({"held_out": ~np.isin(held, trained)})
            baseline = learn_periods(found, rows, arranged, scenes, simulator, seed)
        else:
            # With nothing held out, the fit serves explanations alone, and no test depends on it.
            examples = usable = trained if len(trained) else held
            if len(trained) and sample.seen > len(sample):
                usable, held = _with_enough_sampled(source, draws, trained, held)
            simulator = Simulator(sample, source, usable, found.spec, found.measured)
            fitted = measured(examples[:MAX_FITTED], "Fitting")
            rows = measured(held, "Reference")
            baseline = learn_independent(
                found, fitted, rows, len(trained) > 0, scenes, simulator, seed
            )

    head, assumption = network.head, None
    if head.task == CLASSIFICATION:
        encoder, baseline, assumption = _with_classes(encoder, baseline, found, given is None)
        if (
            recipe.y_ref is not None
        ):  # A data set numbers its own classes, whatever the model's are.
            targets.require_agreement(head, baseline.labelled)
    else:
        encoder = replace(encoder, classes=output_names(head, network.names, encoder.kept))
        baseline = baseline.relabelled(np.full(len(rows), UNKNOWN))
    if found.targets is not None:
        baseline = replace(
            baseline, errors=targets.errors(head, rows, found.targets[held], encoder.kept)
        )
    if head.is_assumed and not _is_borne_out(baseline):
        assumption = " ".join(filter(None, (ASSUMPTIONS[head.task], assumption)))
    baseline = replace(baseline, trained_here=given is None)
    _report(baseline, assumption, settings.verbose)
    return Detector(encoder, ReferenceSet([baseline]), settings, assumption)


def _with_classes(
    encoder: Encoder, baseline: Reference, found: Scan, trained_here: bool
) -> tuple[Encoder, Reference, str | None]:
    """Match the labels to the network's outputs, and say what is still assumed of them.

    A network that was trained here learns cameras as gladly as classes, so it can only rule a guess
    out. A user's model can also bear one out.
    """
    predicted, codes = baseline.rows["predicted"], baseline.rows["label"]
    outputs, names = encoder.network.head.width, encoder.network.names
    classes, labels = match_classes(found.labels, codes, predicted, outputs, names, trained_here)
    named = replace(encoder, classes=classes, labels=labels)
    baseline = baseline.relabelled(named.codes([*found.labels, None])[codes])
    if not found.guessed:
        return named, baseline, found.assumption
    if _is_borne_out(baseline):
        if trained_here:
            return named, replace(baseline, guessed_labels=True), found.assumption
        return named, baseline, "The subfolders were taken as classes, since the model agrees."
    classes, _ = match_classes([], codes, predicted, outputs, names, trained_here)
    return (
        replace(encoder, classes=classes),
        baseline.relabelled(np.full(len(codes), UNKNOWN)),
        "The subfolders give no accuracy, since the network's classes match them no better than "
        "chance. If they are classes, pass subfolders='classes'; if days, lots or cameras, 'groups'.",
    )


def _is_borne_out(baseline: Reference) -> bool:
    return beats_chance(baseline.labelled["label"], baseline.labelled["predicted"])


def _share(found: Scan, given: Network | None, arranged: Arrangement | None) -> float:
    """The part of the reference to fit on. With periods, all but the network is cross-fitted."""
    if given is None or given.needs_branch:
        return 0.5
    scales = not arranged and families.needs_fitting(found.tested)
    return 0.3 if scales or tasks.needs_choice(given.head) else 0


def _with_enough_sampled(
    source: np.ndarray, draws: Draws, trained: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A large reference's fitted part holds few sampled images, so the rest gives up a few."""
    lacking = np.clip(_FEWEST_SAMPLED - np.isin(source, trained).sum(), 0, len(held) // 20)
    spared = draws.of_image[held[np.isin(draws.of_image[held], draws.of_image[source])][:lacking]]
    usable = np.union1d(trained, np.flatnonzero(np.isin(draws.of_image, spared)))
    return usable, held[~np.isin(draws.of_image[held], spared)]


def _trained(
    network: Network | None,
    spool: Spool,
    indices: np.ndarray,
    found: Scan,
    backend: str,
    training: Training,
    settings: Settings,
) -> Network:
    codes = found.signals["label"]
    if network is None:
        model = fit_abn(spool, indices, codes, backend, training)
        return BuiltIn(*parts_of(model), backend, settings.device)
    if isinstance(network, UserModel) and network.needs_branch:
        some = indices[: 5 * MAX_FITTED]
        inputs = map(found.spec.network_input, spool.batches(some, settings.batch_size))
        fit_branch(network, inputs, codes[some], training)
    return network


def _report(baseline: Reference, assumption: str | None, verbose: int) -> None:
    for line in (describe(baseline.periods), assumption):
        if verbose and line:
            tqdm.write(f"Reference: {line}", file=sys.stderr)
    if verbose and baseline.accuracy is not None:
        tqdm.write(
            f"Held-out accuracy: {baseline.accuracy:.1%} on {len(baseline.labelled):,} images",
            file=sys.stderr,
        )
    if baseline.periods and baseline.periods.shortfall:
        caution(baseline.periods.shortfall)


def given_network(recipe: FitOptions, backend: str, device: Any) -> Network | None:
    model = recipe.model
    if isinstance(model, (BuiltIn, UserModel)):  # Another detector's, which this one shares.
        return model
    parts = None if isinstance(model, (str, os.PathLike)) else built_in(model)
    if model is None or parts:
        reason = "the ABN is already trained" if parts else "there is no model= to take it from"
        unused = ["layer", "output", *["task"] * (recipe.task != CLASSIFICATION)]
        recipe.refuse([*TRAINING * bool(parts), *unused], reason)
        return BuiltIn(*parts, backend, device) if parts else None
    own = backends.choose(None, model)
    if own != backend:
        raise ValueError(
            f"Expected a {backend} model for backend={backend!r}, got one for {own}. Leave backend= out."
        )
    if isinstance(model, (str, os.PathLike)) and own != backends.ONNX:
        model = HubModel.fetch(model, recipe.task)
    if isinstance(model, OnnxModel):
        recipe.refuse(["transform"], "the OnnxModel describes its own input")
    return UserModel(model, {}, device)
