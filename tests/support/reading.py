"""Reading images to a spec, with no network and no fit."""

import numpy as np

from abn_drift.images.inference import infer_spec
from abn_drift.images.preprocess import Preprocess
from abn_drift.images.reading import read
from abn_drift.images.spec import ImageSpec
from abn_drift.images.transform import Transform
from abn_drift.table import Table


def spec_of(
    x_ref,
    preprocess_fn=None,
    preprocess_batch_fn=None,
    transform=None,
    preprocessed=False,
    batch_size=64,
    **fields,
):
    """Infer the spec of a reference. `fields` are those of `ImageSpec`."""
    wanted = ImageSpec(
        Preprocess(preprocess_fn, preprocess_batch_fn),
        transform=Transform(transform) if transform else None,
        **fields,
    )
    spec, _ = infer_spec(x_ref, wanted, lambda *_: None, batch_size, preprocessed=preprocessed)
    return spec


def read_all(x, spec):
    """Read a whole source into one table, which has its views and its context as columns."""
    batches = read(x, spec, batch_size=64)
    return Table.concatenate(batch.context.with_columns(batch.views) for batch in batches)


def assert_reads_as(x, expected, spec, atol=0):
    """Check that two sources give the same pixels."""
    pixels, expected_pixels = (read_all(source, spec)["pixels"] for source in (x, expected))
    assert pixels.shape == expected_pixels.shape
    np.testing.assert_allclose(pixels, expected_pixels, rtol=0, atol=atol)
