"""Every kind of source gives the images and the labels that the array gives."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from PIL import Image, ImageSequence
from support import digits, write_folder
from support.reading import assert_reads_as, read_all, spec_of
from torch.utils.data import DataLoader, TensorDataset

from abn_drift import ABNDrift
from abn_drift.images.sources import get_source_adapter

X, Y = (part[:150] for part in digits("reference"))
NEW_X, NEW_Y = (part[:45] for part in digits("new"))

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
def spec():
    return spec_of(X)


@pytest.fixture(scope="module")
def from_array(abn):
    return ABNDrift(X, y_ref=Y, model=abn, verbose=0)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_gives_the_arrays_images(spec, kind):
    assert_reads_as(SOURCES[kind](X, Y), X, spec)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_reference_from_any_source_reads_arrays_alike(spec, kind):
    own = spec_of(SOURCES[kind](X, Y))
    assert own.range_of("pixels") == spec.range_of("pixels")
    np.testing.assert_array_equal(read_all(NEW_X, own)["pixels"], NEW_X[..., None])


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_gives_its_labels(kind):
    chunks = get_source_adapter(SOURCES[kind](X, Y)).chunks(64)
    labels = [label for chunk in chunks for label in chunk.labels]
    assert labels == (Y.tolist() if "labelled" in kind else [None] * len(X))


@pytest.mark.parametrize(
    "kind",
    [
        kind if kind == "labelled loader" else pytest.param(kind, marks=pytest.mark.slow)
        for kind in SOURCES
    ],
)
def test_a_detector_is_the_same_from_any_source(abn, from_array, kind):
    y_ref = None if "labelled" in kind else Y
    cd = ABNDrift(SOURCES[kind](X, Y), model=abn, y_ref=y_ref, verbose=0)
    assert cd.accuracy == from_array.accuracy
    assert cd.score(SOURCES[kind](NEW_X, NEW_Y)) == from_array.score(NEW_X)


def test_one_image_is_a_batch_of_one(spec):
    assert_reads_as(X[0], X[:1], spec)


def test_a_npy_file_gives_its_images(spec, tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_reads_as(tmp_path / "x.npy", X, spec)


def test_a_npz_file_gives_its_labels(spec, tmp_path):
    np.savez(tmp_path / "x.npz", x=X, y=Y)
    assert read_all(tmp_path / "x.npz", spec)["label"].tolist() == Y.tolist()


def test_an_array_of_paths_is_read_as_files(spec, tmp_path):
    write_folder(tmp_path, X[:3])
    assert_reads_as(np.array([str(tmp_path / f"{i}.png") for i in range(3)]), X[:3], spec)


def test_an_opaque_list_of_strings_is_not_taken_for_files():
    (chunk,) = get_source_adapter(["a.mp4", "b.mp4"], opaque=True).chunks(64)
    assert chunk.images == ["a.mp4", "b.mp4"]


@pytest.mark.parametrize(
    "subfolders, labels",
    [("auto", ["0", "1"]), ("classes", ["0", "1"]), ("groups", None), ("ignore", None)],
)
def test_subfolders_are_labels_only_as_classes(subfolders, labels, tmp_path):
    write_folder(tmp_path, X[:2], [0, 1])
    assert get_source_adapter(tmp_path, subfolders=subfolders).labels == labels


def test_a_generator_may_reuse_its_buffer(spec):
    def camera():
        frame = np.empty((8, 8), np.uint8)
        for image in NEW_X:
            frame[:] = image
            yield frame

    assert_reads_as(camera(), NEW_X, spec)


def test_a_keras_iterator_is_read_once(spec):
    generator = tf.keras.preprocessing.image.ImageDataGenerator()
    assert_reads_as(generator.flow(NEW_X[..., None], NEW_Y, 20, shuffle=False), NEW_X, spec)


@pytest.mark.parametrize("batch_size", [None, 16], ids=["data set", "loader"])
@pytest.mark.parametrize("targets", [NEW_X // 128, np.ones((45, 5))], ids=["masks", "vectors"])
def test_targets_that_are_not_classes_are_ignored(spec, targets, batch_size):
    pairs = TensorDataset(torch.tensor(NEW_X), torch.tensor(targets))
    source = DataLoader(pairs, batch_size) if batch_size else pairs
    assert_reads_as(source, NEW_X, spec)
    assert set(read_all(source, spec)["label"]) == {None}


@pytest.mark.parametrize("shape", [(4, 16, 16), (2, 16, 16), (16, 16, 6)])
def test_a_list_of_many_band_images_is_not_cut_into_grey_ones(shape):
    (chunk,) = get_source_adapter(list(np.zeros((30, *shape)))).chunks(64)
    assert chunk.images.shape == (30, *shape)


def test_an_ambiguous_generator_is_refused():
    with pytest.raises(ValueError, match="input_shape"):
        list(get_source_adapter(image for image in np.zeros((30, 4, 16, 16))).chunks(64))


@pytest.fixture
def scan(tmp_path):
    """An open file that has each image of `NEW_X` as a page."""
    first, *rest = map(Image.fromarray, NEW_X)
    first.save(tmp_path / "scan.tif", save_all=True, append_images=rest)
    with Image.open(tmp_path / "scan.tif") as file:
        yield file


def test_an_iterator_gives_the_pages_of_an_open_file(spec, scan):
    assert_reads_as(ImageSequence.Iterator(scan), NEW_X, spec)


def test_a_list_that_repeats_one_open_file_is_refused(spec, scan):
    pages = list(ImageSequence.Iterator(scan))
    for source in (pages, [(page, 0) for page in pages]):
        with pytest.raises(ValueError, match="one open file.*scan.tif"):
            read_all(source, spec)


def test_the_path_of_a_file_with_pages_is_refused(spec, scan):
    with pytest.raises(ValueError, match="scan.tif has several pages"):
        read_all(scan.filename, spec)


def test_a_missing_path_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        get_source_adapter(tmp_path / "absent")


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(ValueError, match="got none"):
        get_source_adapter(tmp_path)


def test_a_npz_file_with_unknown_names_is_refused(tmp_path):
    np.savez(tmp_path / "two.npz", a=X, b=X)
    with pytest.raises(ValueError, match="under 'x'"):
        get_source_adapter(tmp_path / "two.npz")


@pytest.mark.parametrize("x", [None, 3, np.array(3)])
def test_what_is_no_source_is_refused(x):
    with pytest.raises(TypeError, match="Expected images as an array"):
        get_source_adapter(x)
