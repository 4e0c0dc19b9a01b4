"""The network of a fit, given or trained, and the encoder around it."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration.split import MAX_FITTED
from ..images.context import CONTEXT
from ..images.pictures import Views
from ..images.spool import Spool
from ..networks import backends
from ..networks.fit import fit_abn, fit_branch
from ..networks.heads import CLASSIFICATION
from ..networks.hub import HubModel
from ..networks.network import BuiltIn, Network
from ..networks.onnx_model import OnnxModel
from ..networks.training import Training
from ..networks.user_model import UserModel
from ..networks.weights import built_in, parts_of
from ..reference.settings import Settings
from ..signals import tasks
from ..signals.encoder import Encoder
from ..signals.families import NOVELTY
from ..signals.memory import Memory
from ..signals.patches import describe
from ..state import checksum
from ..table import Columns, Table
from .memory import PatchSpool
from .options import TRAINING_OPTIONS, FitOptions
from .scan import Scan, measure_spooled

_MAX_BRANCH_IMAGES = 10_000  # An attention branch is small, and its features wait on disk.


def given_network(options: FitOptions, backend: str, device: Any) -> Network | None:
    """Return the network that `model=` stands for, or None if one is to be trained.

    Options that would have no effect with it are refused.
    """
    model = options.model
    if isinstance(model, (BuiltIn, UserModel)):  # It is another detector's, which this one shares.
        return model
    of_user_model = ["layer", "output"]
    if options.task != CLASSIFICATION:
        of_user_model.append("task")
    if model is None:
        options.refuse(of_user_model, "there is no model= to take it from")
        options.refuse(["classes"], "the network that is trained takes its classes from the labels")
        return None
    is_named = isinstance(model, (str, os.PathLike))
    if not is_named and (parts := built_in(model)):
        options.refuse([*TRAINING_OPTIONS, *of_user_model], "the ABN is already trained")
        return BuiltIn(*parts, backend, device)

    own_backend = backends.choose(None, model)
    if own_backend != backend:
        raise ValueError(
            f"Expected a {backend} model for backend={backend!r}, got one for {own_backend}. "
            "Leave backend= out."
        )
    if is_named and own_backend != backends.ONNX:
        model = HubModel.fetch(model, options.task)
    if isinstance(model, OnnxModel):
        options.refuse(["transform"], "the OnnxModel describes its own input")
    return UserModel(model, {}, device)


def trained_network(
    given: Network | None,
    scan: Scan,
    spool: Spool,
    indices: np.ndarray,
    backend: str,
    training: Training,
    settings: Settings,
) -> Network:
    """Train what is untrained, on the spooled images at `indices`: a whole ABN, or an attention branch."""
    codes = scan.signals["label"]
    if given is None:
        model = fit_abn(spool, indices, codes, backend, training)
        return BuiltIn(*parts_of(model), backend, settings.device)
    if isinstance(given, UserModel) and given.needs_branch:
        indices = indices[:_MAX_BRANCH_IMAGES]
        inputs = map(scan.spec.network_input, spool.batches(indices, settings.batch_size))
        fit_branch(given, inputs, codes[indices], training)
    return given


class NetworkPass:
    """Runs a fit's network on its spooled images, and where it can, only once on each.

    If novelty is to be tested, the pass leaves each image's patches in `patches`.
    """

    def __init__(self, scan: Scan, spool: Spool, patches: PatchSpool, settings: Settings) -> None:
        self._scan = scan
        self._spool = spool
        self._patches = patches
        self._settings = settings
        self._of_all: Table | None = None

    def predicted(self, network: Network) -> np.ndarray:
        """Return the class that a classifier predicts for each spooled image.

        If nothing of its encoder is left to be fitted, all its signals are kept for `signals`.
        """
        every = np.arange(len(self._spool))
        if network.needs_branch or tasks.needs_choice(network.head):
            prevalence = _class_prevalence(network, self._scan, self._spool, every, self._settings)
            return prevalence.argmax(1)
        self._of_all = self._measure(_bare_encoder(network, self._scan), every)
        return self._of_all["predicted"]

    def signals(self, encoder: Encoder, indices: np.ndarray) -> Table:
        """Return all the raw signals of the spooled images at `indices`: the scan's and the network's."""
        if self._of_all is None:
            of_network = self._measure(encoder, indices)
        else:
            of_network = self._of_all.take(indices)
            self._of_all = None  # A fit asks once, and needs the memory for what follows.
        return self._scan.signals.take(indices).with_columns(of_network.columns)

    def _measure(self, encoder: Encoder, indices: np.ndarray) -> Table:
        def measure(views: Views) -> Columns:
            inputs = encoder.run(views)
            if NOVELTY in self._scan.tested:
                self._patches.add(describe(inputs))
            return encoder.measure_network(inputs)

        self._patches.expect(indices)
        return measure_spooled(self._spool, indices, measure, "Reference", self._settings)


def _bare_encoder(network: Network, scan: Scan) -> Encoder:
    """Return an encoder with nothing fitted: no choice of classes, no memory and no identity."""
    return Encoder(scan.spec, network, scan.measured, identity="")


def _class_prevalence(
    network: Network, scan: Scan, spool: Spool, indices: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return how much of each class a model finds in some spooled images, as (n_images, n_classes)."""

    def measure(views: Views) -> Columns:
        response = network.raw_response(scan.spec.network_input(views))
        return {"classes": tasks.prevalence(network.head, response)}

    return measure_spooled(spool, indices, measure, "Reading classes", settings)["classes"]


def fit_encoder(
    network: Network, scan: Scan, spool: Spool, training: np.ndarray, settings: Settings
) -> Encoder:
    """Return the encoder around a trained network. The images at `training` choose the tested classes."""
    encoder = _bare_encoder(network, scan)
    if tasks.needs_choice(network.head):
        prevalence = _class_prevalence(network, scan, spool, training[:MAX_FITTED], settings)
        kept = tasks.choose_classes(network.head, prevalence, len(network.names))
        encoder = replace(encoder, kept=kept)

    # The built-in network's weights identify it on every backend. What a user's model and functions do
    # shows only in their answers, so one image's signals are added.
    first_image = scan.signals.take([0]).without(CONTEXT).columns
    if not isinstance(network, BuiltIn):
        first_image |= encoder.measure_network(encoder.run(next(spool.batches(np.arange(1), 1))))
    fitted = {"network": network.state(), "kept": encoder.kept, "reference": scan.signals["digest"]}
    return replace(encoder, identity=checksum({**fitted, **first_image})[:16])


def with_memory(encoder: Encoder, memory: Memory) -> Encoder:
    """Return the encoder with a memory. Its signals depend on that, so its identity does too."""
    identity = checksum({"encoder": encoder.identity, **memory.banks})[:16]
    return replace(encoder, memory=memory, identity=identity)
