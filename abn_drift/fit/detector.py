"""The steps of a fit, from a reference's images to a detector."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..calibration.base import Arrangement, Calibration
from ..calibration.infer import arrange
from ..calibration.scenes import Scenes
from ..calibration.split import MAX_FITTED
from ..calibration.weights import weights_for
from ..cautions import caution
from ..images.spool import Spool
from ..networks import backends
from ..networks.heads import CLASSIFICATION
from ..networks.network import Network
from ..networks.training import Training
from ..reference.detector import Detector
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..reference.settings import Settings
from ..signals import families, tasks
from ..simulate.simulator import Simulator
from . import targets
from .encoder import NetworkPass, fit_encoder, given_network, trained_network, with_memory
from .fixed_view import with_sketches
from .labels import require_name_for_each_output, with_labels
from .memory import PatchSpool, fit_memory
from .options import FitOptions
from .reference import fit_reference
from .scan import Scan, scan_reference

# The most images, and bytes, that are kept at a larger size for the simulations.
_MAX_SAMPLED = 4000
_MAX_SAMPLED_BYTES = 400 * 2**20
# The default shares of a reference that are fitted on. A network needs more images than a scaler does.
_SHARE_FOR_NETWORK = 0.5
_SHARE_FOR_SCALER = 0.3


def fit(
    x_ref: Any, backend: str, settings: Settings, options: FitOptions, density: float = 1.0
) -> Detector:
    """Fit a detector to a reference's images, which are read once.

    `density` is the share of a feed's frames that `x_ref` holds, evenly spaced.
    """
    # Mistakes in the arguments are raised before any image is read.
    seed = settings.seed
    families.resolve(options.signals)
    backends.load(backend).pick_device(settings.device)
    training = _training(options, settings)
    given = given_network(options, backend, settings.device)

    with (
        Spool(seed) as spool,
        Spool(seed, _MAX_SAMPLED, _MAX_SAMPLED_BYTES) as sample,
        PatchSpool() as patches,
    ):
        scan = scan_reference(x_ref, given, spool, sample, settings, options)
        require_name_for_each_output(options.classes, given)
        scenes = Scenes.fit(scan.signals, len(scan.labels), seed)
        # The view of a few pictures would show each of them.
        if settings.keep_pictures and not scenes.has_few_pictures:
            scan = with_sketches(scan, spool, settings)
        network_pass = NetworkPass(scan, spool, patches, settings)
        spooled_density = density * (len(spool) / spool.seen)
        arrangement = _arrange(scan, scenes, given, network_pass, spooled_density, seed)
        calibration = arrangement.calibration

        # Each sampled image stands with the spooled one that it is, or that it follows.
        sampled = (np.searchsorted(spool.arrived, sample.arrived, "right") - 1).clip(0)
        split = calibration.split(
            arrangement,
            scan.signals["label"],
            train_share=options.train_size or _default_train_share(scan, given, calibration),
            max_training=MAX_FITTED if given and not options.train_size else len(spool),
            sampled=sampled if len(sample) < sample.seen else None,
            seed=seed,
        )

        network = trained_network(given, scan, spool, split.training, backend, training, settings)
        encoder = fit_encoder(network, scan, spool, split.training, settings)
        raw = network_pass.signals(encoder, split.measured)
        if families.NOVELTY in scan.tested:
            memory, novelty = fit_memory(patches, split, arrangement.block, seed)
            encoder, raw = with_memory(encoder, memory), raw.with_columns(novelty.columns)

        simulator = _simulator(scan, sample, sampled, allowed=split.folds[-1].simulated_on)
        reference = fit_reference(scan, raw, arrangement, split, scenes, simulator, settings)

    reference = replace(reference, trained_here=given is None)
    encoder, reference, assumption = with_labels(encoder, reference, scan, options)
    reference = _with_weights(reference, encoder.has_real_answers)
    if scan.targets is not None:
        truth = scan.targets[split.rows]
        errors = targets.errors(network.head, reference.rows, truth, encoder.kept)
        reference = replace(reference, errors=errors)
    if settings.verbose:
        _report(reference, assumption)
    if reference.shortfall:
        caution(reference.shortfall)
    return Detector(encoder, ReferenceSet([reference]), settings, assumption)


def _training(options: FitOptions, settings: Settings) -> Training:
    return Training(
        epochs=options.epochs,
        learning_rate=options.learning_rate,
        optimizer=options.optimizer,
        seed=settings.seed,
        device=settings.device,
        verbose=settings.verbose,
    )


def _arrange(
    scan: Scan,
    scenes: Scenes,
    given: Network | None,
    network_pass: NetworkPass,
    density: float,
    seed: int,
) -> Arrangement:
    """Find how the images depend on each other. A given classifier is run only if that needs it."""

    def predict() -> np.ndarray | None:
        if given is None or given.head.task != CLASSIFICATION:
            return None
        return network_pass.predicted(given)

    return arrange(scan.signals, scenes, predict, density, seed)


def _default_train_share(scan: Scan, given: Network | None, calibration: Calibration) -> float:
    """Return the share of the reference to fit on, which is 0 if nothing needs images of its own."""
    if given is None or given.needs_branch:
        return _SHARE_FOR_NETWORK
    scaler_needs_images = families.needs_fitting(scan.tested) and not calibration.cross_fits
    if scaler_needs_images or tasks.needs_choice(given.head):
        return _SHARE_FOR_SCALER
    return 0


def _simulator(scan: Scan, sample: Spool, sampled: np.ndarray, allowed: np.ndarray) -> Simulator:
    """Return the simulator of faults on the `sample`. It skips the sketches, by which no fault is known."""
    originals = scan.signals.without([families.SKETCH.name])
    simulated = [family for family in scan.measured if family != families.SKETCH]
    return Simulator(sample, sampled, allowed, originals, scan.spec, simulated)


def _with_weights(reference: Reference, has_real_answers: bool) -> Reference:
    """Return the reference with the shares of the false-alarm rate that suit it and its model."""
    calibration = reference.calibration
    is_fixed_view = reference.scaler.view is not None
    n_lots = None if is_fixed_view else calibration.n_stated_groups
    weights = weights_for(has_real_answers, n_lots)
    return replace(reference, calibration=replace(calibration, weights=weights))


def _report(reference: Reference, assumption: str | None) -> None:
    """Print what the fit found to standard error."""
    lines = [f"Reference: {reference.calibration.description}"]
    if assumption:
        lines.append(f"Reference: {assumption}")
    if reference.accuracy is not None:
        n_labelled = len(reference.labelled)
        lines.append(f"Held-out accuracy: {reference.accuracy:.1%} on {n_labelled:,} images")
    tqdm.write("\n".join(lines), file=sys.stderr)
