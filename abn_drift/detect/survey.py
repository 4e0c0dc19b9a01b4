"""The one pass over a reference's source, which leaves its images on disk for fitting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..cautions import caution
from ..images import context
from ..images.form import Form
from ..images.inference import infer_spec
from ..images.labels import encode
from ..images.pictures import Views
from ..images.preprocess import Preprocess
from ..images.reading import Batch
from ..images.spec import ImageSpec, network_input
from ..images.spool import Spool
from ..networks.backends import frozen
from ..networks.network import BuiltIn, Network, Watched
from ..signals import families
from ..signals.encoder import measure_pixels
from ..signals.families import Family
from ..signals.identity import identify
from ..table import Columns, Table
from . import simulation
from .options import TRAINING, Recipe, Settings
from .split import require_images


class Survey(NamedTuple):
    """`signals` has each spooled image's context, identity and pixel signals.

    Its "label" is an index into the distinct `labels`.
    """

    spec: ImageSpec
    measured: list[Family]
    tested: list[Family]
    signals: Table
    labels: list[Any]


def survey(
    x_ref: Any,
    network: Network | None,
    spool: Spool,
    sample: Spool,
    settings: Settings,
    recipe: Recipe,
) -> Survey:
    """Fill `spool`, and `sample` for simulations. Mistakes that the first batch shows are raised there."""
    names: list[str] = []

    def take(batch: Batch) -> None:
        views = {name: view for name, view in batch.views.items() if name != "frame"}
        if not spool.seen:
            names.extend(views)
            families.resolve(recipe.signals, names)
            if isinstance(network, Watched):
                network.survey(network_input(views)[:8], recipe.layer)
                if not network.needs_branch:
                    recipe.refuse(TRAINING, "the ABN is already trained")
        spool.add(views, list(zip(batch.context["label"], batch.context["time"])))
        simulated = {name: batch.views[name] for name in simulation.VIEWS if name in batch.views}
        sample.add(simulated, [None] * len(batch.context))

    spec = infer_spec(
        x_ref,
        _wanted(recipe, network),
        take,
        settings.batch_size,
        settings.verbose,
        recipe.x_ref_preprocessed,
    )
    require_images(len(spool), len(spool), len(spool))
    labels, times = zip(*spool.notes)
    if network is None and recipe.y_ref is None and len(set(labels)) > max(len(labels) / 2, 10):
        caution(
            "Most images have a label of their own, so the source's labels are taken as names and ignored."
        )
        labels = (None,) * len(labels)
    stated = context.stated(spool.seen, recipe.groups, recipe.times, recipe.y_ref)
    known = context.found(spool.arrived.tolist(), labels, np.array(times))
    known = known.with_columns({name: column[spool.arrived] for name, column in stated.items()})
    values, codes = encode(known["label"])
    measured, everything = families.measurable(names), np.arange(len(spool))
    signals = measure_spooled(
        spool,
        everything,
        lambda views: {**measure_pixels(views, spec, measured), **identify(views)},
        "Reading pixels",
        settings,
    )
    signals = signals.with_columns({**known.columns, "label": codes})
    return Survey(spec, measured, families.resolve(recipe.signals, names), signals, values)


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


def _wanted(recipe: Recipe, network: Network | None) -> ImageSpec:
    spec = ImageSpec(Preprocess(frozen(recipe.preprocess_fn), recipe.preprocess_batch_fn))
    if recipe.input_shape is not None:
        spec = replace(spec, given=Form.of(np.empty((0, *recipe.input_shape))))
    if isinstance(network, BuiltIn):
        shape = network.architecture
        return replace(spec, size=(shape.height, shape.width), channels=shape.channels)
    return replace(spec, own_model=True, prepare=network.prepare) if network else spec
