"""Where the reference came from a folder data set, files are read as that data set reads them."""

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, p_of, scenes, write_folder
from support.classifiers import keras_functional, torch_classifier
from support.image_files import orientation_exif
from support.reading import assert_reads_as, read_all, spec_of
from torch.utils.data import DataLoader, Subset

from abn_drift import ABNDrift, load_detector, save_detector
from abn_drift.images.pipeline import for_files

torchvision = pytest.importorskip("torchvision")
T = torchvision.transforms
ImageFolder = torchvision.datasets.ImageFolder
TO_INPUT = T.Compose([T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.2, 0.2))])
TRANSFORM = T.Compose([T.Resize(18), T.CenterCrop(16), TO_INPUT])

X, Y = scenes(160, 0, 24, 30)
ROUNDING = 1e-4


def resize_and_rescale(image):
    return np.asarray(image.resize((16, 16))) / 255


def write_jpegs(folder, rows):
    """Write JPEGs, whose decoders differ, with a tag that only some decoders turn them by."""
    return write_folder(folder, X[rows], Y[rows], ".jpg", quality=90, exif=orientation_exif(3))


def keras_dataset(folder, shuffle=False):
    return tf.keras.utils.image_dataset_from_directory(
        folder, image_size=(16, 16), shuffle=shuffle, seed=0
    )


def rescaled(dataset):
    return dataset.map(lambda x, y: (x / 255, y)).prefetch(2)


def spec_for_files(x_ref, transform=None, may_pickle=False):
    """Infer a spec as a fit does."""
    spec = spec_of(x_ref, transform=transform)
    reference = read_all(x_ref, spec)["pixels"]

    def is_in_reference(views):
        differences = np.abs(views["pixels"][:, None] - reference).max(axis=(2, 3, 4))
        return differences.min() < ROUNDING

    return for_files(spec, x_ref, transform, may_pickle, is_in_reference)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return write_jpegs(tmp_path_factory.mktemp("reference"), slice(130))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_jpegs(tmp_path_factory.mktemp("new"), slice(130, None))


@pytest.fixture(scope="module")
def loader(reference):
    return DataLoader(Subset(ImageFolder(reference, TRANSFORM), range(25, 130)), 32)


@pytest.mark.parametrize("transform", [TRANSFORM, None], ids=["stated", "adopted"])
def test_files_are_read_as_an_image_folder_reads_them(loader, new, transform):
    spec = spec_for_files(loader, transform, may_pickle=True)
    dataset = ImageFolder(new, TRANSFORM)
    assert_reads_as([path for path, _ in dataset.samples], dataset, spec, atol=ROUNDING)


def test_files_are_refused_where_the_data_sets_transform_may_not_be_kept(loader, new):
    spec = spec_for_files(loader, may_pickle=False)
    with pytest.raises(ValueError, match="transform="):
        read_all(new, spec)


def test_a_transform_that_differs_from_the_data_sets_is_refused(loader):
    with pytest.raises(ValueError, match="they differ"):
        spec_for_files(loader, T.Compose([T.Resize((16, 16)), TO_INPUT]))


@pytest.mark.parametrize("transform", [None, resize_and_rescale])
@pytest.mark.parametrize("steps", [lambda dataset: dataset, rescaled], ids=["plain", "rescaled"])
def test_files_are_read_as_a_keras_data_set_reads_them(reference, new, steps, transform):
    spec = spec_for_files(steps(keras_dataset(reference)), transform)
    dataset = keras_dataset(new)
    assert_reads_as(dataset.file_paths, steps(dataset), spec, atol=ROUNDING)


@pytest.mark.parametrize(
    "transform", [pytest.param(TRANSFORM, marks=pytest.mark.slow), None], ids=["stated", "adopted"]
)
def test_a_detector_fitted_on_an_image_folder_checks_a_folder(loader, new, transform):
    cd = ABNDrift(loader, model=torch_classifier(), transform=transform, epochs=1, verbose=0)
    dataset = ImageFolder(new, TRANSFORM)
    assert_same(cd.signals([path for path, _ in dataset.samples]), cd.signals(dataset))
    assert cd.predict(new)["data"]["n_images"] == 30


@pytest.mark.slow
def test_the_built_in_network_takes_an_image_folder_but_then_no_files(reference, new):
    cd = ABNDrift(ImageFolder(reference, TRANSFORM), "pytorch", epochs=1, verbose=0)
    assert p_of(cd, ImageFolder(new, TRANSFORM)) > 0.01
    with pytest.raises(ValueError, match="transform="):
        cd.predict(new)


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform", [None, lambda image: np.asarray(image.resize((16, 16))) / 255]
)
def test_a_saved_detector_of_a_keras_data_set_checks_a_folder(reference, new, transform, tmp_path):
    x_ref = keras_dataset(reference, shuffle=True)
    fitted = ABNDrift(x_ref, model=keras_functional(), transform=transform, epochs=1, verbose=0)
    save_detector(fitted, tmp_path)
    cd = load_detector(tmp_path, allow_pickle=transform is not None)
    dataset = keras_dataset(new)
    assert_same(cd.signals(dataset.file_paths), cd.signals(dataset))
    assert cd.accuracy is not None
    assert p_of(cd, new) > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("transform", [None, resize_and_rescale])
def test_a_detector_of_a_rescaled_keras_data_set_checks_files(reference, new, transform):
    x_ref = rescaled(keras_dataset(reference))
    cd = ABNDrift(x_ref, model=keras_functional(), transform=transform, epochs=1, verbose=0)
    dataset = keras_dataset(new)
    assert_same(cd.signals(dataset.file_paths), cd.signals(rescaled(dataset)))
