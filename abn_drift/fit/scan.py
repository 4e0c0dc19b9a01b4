"""The one pass over a reference's source, which leaves its images on disk for fitting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..calibration.split import require_images
from ..cautions import caution
from ..images import context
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
from ..networks.backends import frozen
from ..networks.heads import CLASSIFICATION, EMBEDDING
from ..networks.network import BuiltIn, Network
from ..networks.user_model import UserModel
from ..reference.settings import Settings
from ..signals import families
from ..signals.encoder import measure_pixels
from ..signals.families import Family
from ..signals.identity import identify
from ..simulate import simulator
from ..stats.whitening import TOLERANCE
from ..table import Columns, Table
from . import targets
from .options import TRAINING, FitOptions


class Scan(NamedTuple):
    """`signals` has each spooled image's context, identity and pixel signals.

    Its "label" is an index into the distinct `labels`. Those are `guessed` if they are subfolders that
    nobody said were classes. `assumption` says what was made of such subfolders. `mean` is the images' mean.
    `targets` are the true values of a regression or of separate labels.
    """

    spec: ImageSpec
    measured: list[Family]
    tested: list[Family]
    signals: Table
    labels: list[Any]
    guessed: bool
    assumption: str | None
    mean: np.ndarray
    targets: np.ndarray | None


def survey(
    x_ref: Any,
    network: Network | None,
    spool: Spool,
    sample: Spool,
    settings: Settings,
    recipe: FitOptions,
) -> Scan:
    """Fill `spool`, and `sample` for simulations. Mistakes that the first batch shows are raised there."""
    names: list[str] = []
    blank, total = False, np.zeros(())

    def take(batch: Batch, spec: ImageSpec) -> None:
        nonlocal blank, total
        views = {name: view for name, view in batch.views.items() if name != "frame"}
        if not spool.seen:
            if isinstance(network, UserModel) and not network.input_size:
                first = spec.network_input({name: view[:8] for name, view in views.items()})
                network.survey(first, recipe.task, recipe.output, recipe.layer)
                if not network.needs_branch:
                    recipe.refuse(TRAINING, "nothing is trained beside this model")
                targets.require_classes(network.head, recipe.y_ref, batch.context["label"])
            names.extend([*views, *(network or BuiltIn).gives])
            families.resolve(recipe.signals, names)
        spool.add(views, list(zip(*(batch.context[key] for key in ("label", "time", "group")))))
        simulated = {name: batch.views[name] for name in simulator.VIEWS if name in batch.views}
        sample.add(simulated, [None] * len(batch.context))
        blank, total = batch.seen.form.blank, total + views["pixels"].sum(0, np.float64)

    spec, folders = infer_spec(
        x_ref,
        _wanted(recipe, network),
        take,
        settings.batch_size,
        settings.verbose,
        recipe.x_ref_preprocessed,
    )
    require_images(len(spool), len(spool), len(spool))
    if recipe.subfolders in ("classes", "groups") and not folders:
        raise ValueError(
            f"Expected a folder with every image in a subfolder, for subfolders={recipe.subfolders!r}, "
            "got another source. Leave it out, or pass y_ref= or groups=."
        )
    labels, times, groups = zip(*spool.notes)
    guessing = bool(folders) and recipe.subfolders == "auto" and recipe.y_ref is None
    if network is None and recipe.y_ref is None and len(set(labels)) > max(len(labels) / 2, 10):
        caution(
            "Most images have a label of their own, so the source's labels are taken as names and ignored."
        )
        labels = (None,) * len(labels)
    y_ref, truth = recipe.y_ref, None
    if network and network.head.task != CLASSIFICATION:
        # Classes still tell how the images are sorted. A data set's other targets are no classes.
        labels = labels if folders or network.head.task == EMBEDDING else (None,) * len(labels)
        if y_ref is not None and network.head.task != EMBEDDING:
            y_ref, truth = None, targets.checked(network.head, y_ref, spool.seen)[spool.arrived]
    stated = context.stated(spool.seen, recipe.groups, recipe.times, y_ref)
    known = context.found(spool.arrived.tolist(), labels, np.array(times))
    stated = {name: column[spool.arrived] for name, column in stated.items()}
    known = known.with_columns({"group": np.array(groups, np.int64), **stated})
    values, codes = encode(known["label"])
    if _is_untied(network, codes):
        names.remove(families.ATTENDED.needs)
    measured, everything = families.measurable(names), np.arange(len(spool))
    signals = measure_spooled(
        spool,
        everything,
        lambda views: {**measure_pixels(views, spec, measured), **identify(views)},
        "Reading pixels",
        settings,
    )
    if blank and len(np.unique(signals["digest"])) == 1:
        raise ValueError(
            "Expected a reference with some variation, but all its images are of one and the same "
            "colour. Check the source, and any preprocess_fn."
        )

    def is_in_reference(views: Views) -> bool:
        rows = families.LAYOUT.of(Table(measure_pixels(views, spec, [])))
        return any(
            (np.abs(families.LAYOUT.of(signals) - row).max(1) < TOLERANCE).any() for row in rows
        )

    # Such a model is saved as a pickle anyway.
    may_pickle = isinstance(network, UserModel) and network.backend == "pytorch"
    return Scan(
        for_files(spec, x_ref, recipe.transform, may_pickle, is_in_reference),
        measured,
        families.resolve(recipe.signals, names),
        signals.with_columns({**known.columns, "label": codes}),
        values,
        guessing and bool(values),
        _assumption(folders, bool(values)) if guessing else None,
        total / spool.seen,
        truth,
    )


def _is_untied(network: Network | None, codes: np.ndarray) -> bool:
    """Whether it is, or will be, a built-in network whose map is not tied to the evidence."""
    if network is None:
        return not has_classes(codes)
    return isinstance(network, BuiltIn) and not network.architecture.tied


def _assumption(folders: list[str], as_classes: bool) -> str:
    listed = ", ".join(map(repr, folders[:3])) + ", ..." * (len(folders) > 3)
    if as_classes:
        return (
            f"The subfolders ({listed}) were taken as classes. Confirm that with subfolders='classes'; "
            "if they are days, lots or cameras, pass 'groups' or 'ignore'."
        )
    return (
        f"The subfolders ({listed}) were not taken as classes. If they are, pass "
        "subfolders='classes'."
    )


def measure_spooled(
    spool: Spool,
    indices: np.ndarray,
    measure: Callable[[Views], Columns],
    title: str,
    settings: Settings,
) -> Table:
    columns: Columns = {}
    with tqdm(
        total=len(indices), desc=title, unit="image", delay=1, disable=not settings.verbose
    ) as bar:
        done = 0
        for views in spool.batches(indices, settings.batch_size):
            for name, part in measure(views).items():
                if not done:
                    columns[name] = np.empty((len(indices), *part.shape[1:]), part.dtype)
                columns[name][done : done + len(part)] = part
            done += len(part)
            bar.update(len(part))
    return Table(columns)


def _wanted(recipe: FitOptions, network: Network | None) -> ImageSpec:
    preprocess = Preprocess(frozen(recipe.preprocess_fn), recipe.preprocess_batch_fn)
    transform = Transform(recipe.transform) if recipe.transform else None
    spec = ImageSpec(preprocess, subfolders=recipe.subfolders, transform=transform)
    if recipe.input_shape is not None:
        spec = replace(spec, given=Form.of(np.empty((0, *recipe.input_shape))))
    if isinstance(network, BuiltIn):
        shape = network.architecture
        return replace(spec, size=(shape.height, shape.width), channels=shape.channels)
    processor = network.processor if network and not transform else None
    size = network.input_size if network else ()
    return replace(spec, own_model=network is not None, processor=processor, input_size=size)
