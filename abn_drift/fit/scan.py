"""The one pass over a reference's source, which leaves its images on disk for the rest of the fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..calibration.split import require_images
from ..images.form import Form
from ..images.inference import infer_spec
from ..images.labels import encode, has_classes
from ..images.pictures import Views
from ..images.pipeline import for_files
from ..images.preprocess import Preprocess
from ..images.reading import Batch
from ..images.spec import ImageSpec
from ..images.spool import Spool
from ..images.transform import Transform
from ..networks.backends import with_frozen_model
from ..networks.network import BuiltIn, Network
from ..networks.user_model import UserModel
from ..reference.settings import Settings
from ..signals import families
from ..signals.encoder import measure_pixels
from ..signals.families import LAYOUT
from ..signals.family import Family
from ..signals.identity import identify
from ..simulate import simulator
from ..stats.whitening import TOLERANCE
from ..table import Columns, Table
from ..validation import require
from . import targets
from .context import find_context
from .options import TRAINING_OPTIONS, FitOptions

# A user's model is first run on this many images, to find its task and its layers.
_PROBE_IMAGES = 8
_LARGE_BLOCK = 30 * 2**20  # In bytes. glibc takes no notice of a block over 32 MiB.


@dataclass(frozen=True)
class Scan:
    """What one pass over a reference found. It kept n of the images, which is all unless they are very many.

    Attributes
    ----------
    spec : ImageSpec
    measured, tested : list of Family
        The families that the encoder is to compute, and those that are to be tested.
    signals : Table
        Each image's context, identity and raw pixel signals. Its "label" is an index into `labels`.
    labels : list
        The distinct labels.
    guessed_labels : bool
        Whether the labels are subfolders that nobody said were classes.
    assumption : str, optional
        What was made of the subfolders, if nobody said what they are.
    mean : ndarray of shape (height, width, channels)
        The mean image, at the working size.
    targets : ndarray of shape (n, outputs), optional
        The true values of a regression, or of separate labels.
    """

    spec: ImageSpec
    measured: list[Family]
    tested: list[Family]
    signals: Table
    labels: list[Any]
    guessed_labels: bool
    assumption: str | None
    mean: np.ndarray
    targets: np.ndarray | None


def scan_reference(
    x_ref: Any,
    network: Network | None,
    spool: Spool,
    sample: Spool,
    settings: Settings,
    options: FitOptions,
) -> Scan:
    """Read a reference once, into `spool`, and into `sample` for the simulations.

    `network` is the one that the user gave, if any. A mistake that the first batch shows is raised
    there, before the rest is read.
    """
    _keep_freed_memory()
    collector = _Collector(network, spool, sample, options)
    spec, folders = infer_spec(
        x_ref,
        _requested_spec(options, network),
        collector.take,
        settings.batch_size,
        settings.verbose,
        options.x_ref_preprocessed,
    )
    require_images(len(spool), len(spool), len(spool))
    found = find_context(spool, network, folders, options)
    labels, codes = encode(found.table["label"])
    offered = collector.offered
    if not _map_shows_evidence(network, codes):
        offered = offered - {families.ATTENDED.needs}
    measured = families.measurable(offered)
    tested = _families_to_test(options.signals, offered, settings.keep_pictures)

    def measure(views: Views) -> Columns:
        return {**measure_pixels(views, spec, measured), **identify(views)}

    signals = measure_spooled(spool, np.arange(len(spool)), measure, "Reading pixels", settings)
    if collector.is_blank and len(np.unique(signals["digest"])) == 1:
        raise ValueError(
            "Expected a reference with some variation, but all its images are of one and the same "
            "colour. Check the source, and any preprocess_fn."
        )

    def is_in_reference(views: Views) -> bool:
        layouts = measure_pixels(views, spec, [LAYOUT])[LAYOUT.column]
        return any(np.abs(LAYOUT.of(signals) - row).max(1).min() < TOLERANCE for row in layouts)

    # A user's PyTorch model is saved as a pickle anyway, so a pickled transform adds no risk.
    may_pickle = isinstance(network, UserModel) and network.backend == "pytorch"
    return Scan(
        spec=for_files(spec, x_ref, options.transform, may_pickle, is_in_reference),
        measured=measured,
        tested=tested,
        signals=signals.with_columns({**found.table.columns, "label": codes}),
        labels=labels,
        guessed_labels=found.guessed_labels,
        assumption=found.assumption,
        mean=collector.total / spool.seen,
        targets=found.targets,
    )


def _keep_freed_memory() -> None:
    """Let the allocator reuse the memory of one batch for the next, by freeing one large array.

    glibc returns freed memory to the system once there is twice as much as the largest block that was
    freed so far. A fit of small images frees no large block, and would map its batches' memory again and
    again. The array is never written to, so it costs nothing.
    """
    np.empty(_LARGE_BLOCK, np.uint8)


def measure_spooled(
    spool: Spool,
    indices: np.ndarray,
    measure: Callable[[Views], Columns],
    title: str,
    settings: Settings,
) -> Table:
    """Apply `measure` to the spooled images at `indices`, batch by batch, under a progress bar."""
    columns: Columns = {}
    n_done = 0
    progress = tqdm(
        total=len(indices), desc=title, unit="image", delay=1, disable=not settings.verbose
    )
    with progress:
        for views in spool.batches(indices, settings.batch_size):
            count = len(views["pixels"])
            for name, part in measure(views).items():
                if name not in columns:  # Joining the parts at the end would take twice the memory.
                    columns[name] = np.empty((len(indices), *part.shape[1:]), part.dtype)
                columns[name][n_done : n_done + count] = part
            n_done += count
            progress.update(count)
    return Table(columns)


class _Collector:
    """Takes a reference's batches as they are read.

    `offered` names their views and what the network gives, `total` is the sum of the images, and
    `is_blank` says whether all so far hold a single value.
    """

    def __init__(
        self, network: Network | None, spool: Spool, sample: Spool, options: FitOptions
    ) -> None:
        self._network = network
        self._spool = spool
        self._sample = sample
        self._options = options
        self.offered: set[str] = set()
        self.total = np.zeros(())
        self.is_blank = False

    def take(self, batch: Batch, spec: ImageSpec) -> None:
        """Keep a batch. The first one is also checked against the network and the options."""
        views = {name: view for name, view in batch.views.items() if name != "frame"}
        if not self._spool.seen:
            self._check_first(views, batch.context["label"], spec)
        notes = zip(batch.context["label"], batch.context["time"], batch.context["group"])
        self._spool.add(views, list(notes))
        to_simulate = {name: batch.views[name] for name in simulator.VIEWS if name in batch.views}
        self._sample.add(to_simulate, [None] * len(batch.context))
        self.total = self.total + views["pixels"].sum(0, np.float64)
        self.is_blank = batch.seen.form.blank

    def _check_first(self, views: Views, labels: np.ndarray, spec: ImageSpec) -> None:
        network, options = self._network, self._options
        if isinstance(network, UserModel) and not network.input_size:
            few = {name: view[:_PROBE_IMAGES] for name, view in views.items()}
            network.configure(spec.network_input(few), options.task, options.output, options.layer)
            if not network.needs_branch:
                options.refuse(TRAINING_OPTIONS, "nothing is trained beside this model")
            targets.require_classes(network.head, options.y_ref, labels)
        self.offered = {*views, *(network or BuiltIn).gives}
        families.resolve(options.signals, self.offered)


def _requested_spec(options: FitOptions, network: Network | None) -> ImageSpec:
    """Return what the options and the network settle of the spec. The images settle the rest."""
    preprocess = Preprocess(with_frozen_model(options.preprocess_fn), options.preprocess_batch_fn)
    transform = Transform(options.transform) if options.transform else None
    spec = ImageSpec(preprocess, subfolders=options.subfolders, transform=transform)
    if options.input_shape is not None:
        spec = replace(spec, given=Form.of(np.empty((0, *options.input_shape))))
    if network is None:
        return spec
    if isinstance(network, BuiltIn):
        built = network.architecture
        return replace(spec, size=(built.height, built.width), channels=built.channels)
    processor = None if transform else network.processor
    return replace(spec, own_model=True, processor=processor, input_size=network.input_size)


def _families_to_test(signals: Any, offered: set[str], keep_pictures: bool) -> list[Family]:
    """Return the families that `signals=` names, of those that the images and the network allow."""
    tested = families.resolve(signals, offered)
    if keep_pictures:
        return tested
    # Novelty rests on remembered patches.
    tested = [family for family in tested if family != families.NOVELTY]
    require(bool(tested), "signals other than novelty, with keep_pictures=False", signals)
    return tested


def _map_shows_evidence(network: Network | None, codes: np.ndarray) -> bool:
    """Return False for a built-in network, given or yet to be trained, that knows no real classes."""
    if network is None:
        return has_classes(codes)
    if isinstance(network, BuiltIn):
        return network.architecture.tied
    return True
