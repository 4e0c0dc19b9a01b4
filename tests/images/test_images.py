"""Every kind of source gives what the array gives."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
import torch
import xxhash
from PIL import Image
from scipy import ndimage
from support import digits, p_of, scenes, write_folder
from torch.utils.data import DataLoader, TensorDataset

from abn_drift import ABNDrift, shifts
from abn_drift.images.resize import mosaic, resize
from abn_drift.images.sources import Source
from abn_drift.images.spool import Spool

pytestmark = pytest.mark.usefixtures("rough_causes")

X, Y = (part[:150] for part in digits("reference"))

SOURCES = {
    "torch": lambda x, y: torch.tensor(x),
    "tensorflow": lambda x, y: tf.constant(x),
    "list": lambda x, y: list(x),
    "pil": lambda x, y: [Image.fromarray(image) for image in x],
    "generator": lambda x, y: (image for image in x),
    "generator of batches": lambda x, y: (x[i : i + 40] for i in range(0, len(x), 40)),
    "labelled pil": lambda x, y: ((Image.fromarray(a), b) for a, b in zip(x, y)),
    "labelled loader": lambda x, y: DataLoader(
        TensorDataset(torch.tensor(x[:, None]), torch.tensor(y)), 7
    ),
    "labelled torch set": lambda x, y: TensorDataset(torch.tensor(x), torch.tensor(y)),
    "labelled tf.data": lambda x, y: tf.data.Dataset.from_tensor_slices(
        (x, tf.one_hot(y, 10))
    ).batch(8),
    "labelled dicts": lambda x, y: tf.data.Dataset.from_tensor_slices({"image": x, "label": y}),
}


@pytest.fixture(scope="module")
def from_array(abn):
    return ABNDrift(X, y_ref=Y, model=abn, verbose=0)


@pytest.mark.parametrize("kind", SOURCES)
def test_sources(abn, from_array, kind):
    cd = ABNDrift(
        SOURCES[kind](X, Y), model=abn, y_ref=None if "labelled" in kind else Y, verbose=0
    )
    x, y = (part[:45] for part in digits("new"))
    assert cd.accuracy == from_array.accuracy
    assert cd.score(SOURCES[kind](x, y)) == from_array.score(x)


def test_a_generator_that_reuses_its_buffer(cd):
    def camera():
        frame = np.empty((8, 8), np.uint8)
        for frame[:] in digits("new")[0][:30]:
            yield frame

    assert cd.score(camera()) == cd.score(digits("new")[0][:30])


@pytest.mark.full_causes
def test_slight_defocus_that_shrinking_would_erase():
    def photographs(seed, n, sigma=0.0):
        rng = np.random.default_rng(seed)
        for _ in range(n):
            coarse = rng.uniform(60, 190, (6, 8)).repeat(128, 0).repeat(128, 1)
            image = coarse + rng.uniform(5, 15) * rng.standard_normal(coarse.shape, np.float32)
            yield Image.fromarray(
                ndimage.gaussian_filter(image, sigma).clip(0, 255).astype(np.uint8)
            )

    cd = ABNDrift(photographs(0, 60), "pytorch", epochs=1, verbose=0)
    assert p_of(cd, photographs(1, 10)) > 0.05
    explanation = cd.explain(photographs(1, 10, sigma=0.5))
    assert explanation.families["detail"] < 0.05 < explanation.families["layout"]
    assert explanation.cause_kind == "blur"


def test_memory_follows_the_batch_size(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (600, 256, 256))
    x[:] = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8)
    cd = ABNDrift(x[:30], "pytorch", epochs=1, batch_size=4, verbose=0)
    tracemalloc.start()
    cd.signals(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3


def test_the_spool_keeps_a_uniform_sample_in_order():
    with Spool(0, most=200) as spool:
        for part in np.arange(5000.0).reshape(50, 100):
            spool.add({"value": part[:, None]}, part.tolist())
        kept = spool.take(np.arange(200), "value")[:, 0]
        assert kept.tolist() == spool.notes == spool.arrived.tolist() == sorted(set(kept))
    assert 2200 < kept.mean() < 2800


def test_resize_averages_areas():
    x = np.arange(6, dtype=np.uint8).reshape(1, 2, 3, 1)
    np.testing.assert_allclose(resize(x, 1, 2).ravel(), [1.5 + 1 / 3, 3.5 - 1 / 3], rtol=1e-6)


def test_a_large_image_has_the_released_views_to_the_bit_in_any_memory_order():
    """A saved detector knows the images that it was fitted on by the digests of their views."""
    x = (np.arange(2 * 301 * 533 * 3).reshape(2, 301, 533, 3) ** 2 % 251).astype(np.uint8)
    for same in (x, x.astype("f"), x[..., ::-1].copy()[..., ::-1], np.asfortranarray(x)):
        views = resize(same, 72, 128).tobytes() + mosaic(same).tobytes()
        assert xxhash.xxh3_64_hexdigest(views) == "4942fe42a5cdf788" and same.flags.writeable


@pytest.mark.parametrize("kind", shifts.KINDS)
def test_shifts_are_seeded_graded_and_keep_the_form(kind):
    x = scenes(40, 0)[0]
    changes = [np.abs(shifts.apply(x, kind, s).astype(int) - x).mean() for s in shifts.STRENGTHS]
    assert 0 < changes[0] < changes[1] < changes[2]
    half = shifts.apply(x, kind, share=0.5, seed=1)
    assert half.dtype == x.dtype
    assert np.flatnonzero((half != x).any((1, 2, 3))).tolist() == shifts.chosen(40, 0.5, 1).tolist()
    unit = shifts.apply(x.transpose(0, 3, 1, 2) / 255, kind, share=0.5, seed=1)
    np.testing.assert_allclose(255 * unit.transpose(0, 2, 3, 1), half, atol=0.51)


def test_imbalance_removes_part_of_one_class():
    y = np.arange(300) % 3
    assert [np.bincount(y[shifts.imbalance(y, s)]).tolist() for s in shifts.STRENGTHS] == [
        [90, 100, 100],
        [50, 100, 100],
        [0, 100, 100],
    ]


@pytest.mark.parametrize("shape", [(4, 16, 16), (2, 16, 16), (16, 16, 6)])
def test_a_list_of_many_band_images_is_not_cut_into_grey_ones(shape):
    ((images, _, _),) = Source(list(np.zeros((30, *shape)))).chunks(64)
    assert images.shape == (30, *shape)


def test_an_ambiguous_generator_is_refused():
    with pytest.raises(ValueError, match="input_shape"):
        list(Source(image for image in np.zeros((30, 4, 16, 16))).chunks(64))


def test_targets_that_are_not_classes_are_ignored(cd):
    x = torch.tensor(digits("new")[0][:40])
    for targets in (x // 128, torch.ones(40, 5)):
        pairs = TensorDataset(x, targets)
        assert cd.score(pairs) == cd.score(DataLoader(pairs, 16)) == cd.score(x)


def test_a_keras_iterator_is_read_once(cd):
    x, y = (part[:50] for part in digits("new"))
    flow = tf.keras.preprocessing.image.ImageDataGenerator().flow(
        x[..., None], y, 20, shuffle=False
    )
    assert cd.score(flow) == cd.score(x)


def test_files_reach_the_users_functions_as_arrays_would(abn, tmp_path):
    framed, new = (np.pad(x, ((0, 0), (2, 2), (2, 2))) for x in (X, digits("new")[0][:30]))
    framed[0] = 0
    folder = write_folder(tmp_path, new)

    def crop(x):
        return x[:, 2:10, 2:10]

    for cd in (
        ABNDrift(X, model=abn, preprocess_fn=crop, x_ref_preprocessed=True, verbose=0),
        ABNDrift(framed.astype("f"), model=abn, preprocess_fn=crop, batch_size=1, verbose=0),
        ABNDrift(framed, model=abn, preprocess_batch_fn=crop, verbose=0),
    ):
        assert cd.score(folder) == cd.score(new)
