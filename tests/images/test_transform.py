"""The user's per-image transform, and detectors that were fitted on a folder data set."""

import pickle
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
import torch
from PIL import Image, ImageFilter
from support import assert_same, p_of, scenes, write_folder
from support.classifiers import keras_functional, torch_classifier

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector

pytestmark = pytest.mark.usefixtures("rough_causes")

torchvision = pytest.importorskip("torchvision")
T, ImageFolder = torchvision.transforms, torchvision.datasets.ImageFolder
TRANSFORM = T.Compose(
    [T.Resize(18), T.CenterCrop(16), T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2,) * 3)]
)
X, Y = scenes(160, 0, 24, 30)


def watch(x, model=torch_classifier, **options):
    return ABNDrift(x, model=model(), verbose=0, epochs=1, **options)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """JPEGs, whose decoders differ, with a tag that only some turn them by."""
    root, exif = tmp_path_factory.mktemp("folders"), Image.Exif()
    exif[0x0112] = 3
    for name, rows in (("reference", slice(130)), ("new", slice(130, None))):
        write_folder(root / name, X[rows], Y[rows], ".jpg", quality=90, exif=exif)
    return root / "reference", root / "new"


@cache
def on_frames():
    return watch(X[:130], transform=TRANSFORM)


@pytest.mark.full_causes
def test_files_frames_and_tensors_give_the_same_signals(tmp_path):
    cd, pictures = on_frames(), list(map(Image.fromarray, X[130:]))
    tensors = torch.stack(list(map(TRANSFORM, pictures)))
    expected = cd.predict(tensors, return_probs=True)["data"]
    np.testing.assert_allclose(
        expected["probs_test"], torch_classifier().eval()(tensors).softmax(1).detach(), atol=1e-5
    )
    save_detector(cd, tmp_path / "saved")
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path / "saved")
    copies = (
        cd,
        load_detector(tmp_path / "saved", allow_pickle=True),
        pickle.loads(pickle.dumps(cd)),
    )
    for each, x in zip(copies, (X[130:], pictures, write_folder(tmp_path / "new", X[130:]))):
        assert_same(each.signals(x), cd.signals(tensors))
    for raw in (
        X[130:].astype("f"),
        X[130:].astype(int),
        torch.tensor(X[130:]).permute(0, 3, 1, 2),
    ):
        assert_same(cd.signals(raw), cd.signals(tensors))
    online = ABNDriftOnline.from_detector(cd, ert=1000)
    assert [online.predict(x)["data"]["time"] for x in (X[130], pictures[1], tensors[2])] == [
        1,
        2,
        3,
    ]
    assert (
        cd.explain([p.filter(ImageFilter.GaussianBlur(1)) for p in pictures]).cause_kind == "blur"
    )


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_detector_fitted_on_an_image_folder_checks_a_folder(folders, is_stated):
    subset = torch.utils.data.Subset(ImageFolder(folders[0], TRANSFORM), range(25, 130))
    cd = watch(
        torch.utils.data.DataLoader(subset, 32), **{"transform": TRANSFORM} if is_stated else {}
    )
    new = ImageFolder(folders[1], TRANSFORM)
    assert_same(cd.signals([path for path, _ in new.samples]), cd.signals(new))
    assert cd.predict(folders[1])["data"]["n_images"] == 30


@pytest.mark.parametrize(
    "transform", [None, lambda image: np.asarray(image.resize((16, 16))) / 255]
)
def test_a_detector_fitted_on_a_keras_data_set_checks_a_folder(folders, transform, tmp_path):
    reference, new = (
        tf.keras.utils.image_dataset_from_directory(
            folder, image_size=(16, 16), shuffle=shuffle, seed=0
        )
        for folder, shuffle in zip(folders, (True, False))
    )
    save_detector(watch(reference, keras_functional, transform=transform), tmp_path)
    cd = load_detector(tmp_path, allow_pickle=transform is not None)
    assert_same(cd.signals(new.file_paths), cd.signals(new))
    assert cd.accuracy is not None and p_of(cd, folders[1]) > 0.05


@pytest.mark.parametrize(
    "transform", [None, lambda image: np.asarray(image.resize((16, 16))) / 255]
)
def test_a_keras_data_set_that_was_rescaled_and_prefetched(folders, transform):
    reference, new = (
        tf.keras.utils.image_dataset_from_directory(folder, image_size=(16, 16), shuffle=False)
        for folder in folders
    )
    rescaled = [images.map(lambda x, y: (x / 255, y)).prefetch(2) for images in (reference, new)]
    cd = watch(rescaled[0], keras_functional, transform=transform)
    assert_same(cd.signals(new.file_paths), cd.signals(rescaled[1]))


def test_files_are_refused_where_the_data_sets_way_is_not_kept(folders):
    reference, new = (ImageFolder(folder, TRANSFORM) for folder in folders)
    cd = ABNDrift(reference, "pytorch", epochs=1, verbose=0)
    assert p_of(cd, new) > 0.01
    with pytest.raises(ValueError, match="transform="):
        cd.predict(folders[1])


@pytest.mark.full_causes
def test_grey_files_of_several_sizes_and_their_own_resolution():
    """The transform keeps their shape and needs colour, and shrinks away the noise."""
    rng, x = np.random.default_rng(0), scenes(130, 0, 140, 180)[0][..., 0]
    pictures = [Image.fromarray(image[:, : 180 - 30 * (i % 4 == 0)]) for i, image in enumerate(x)]
    transform = T.Compose([T.Resize(14), *TRANSFORM.transforms[2:]])
    cd = watch(pictures[:100], transform=transform)
    noisy = [
        Image.fromarray((p + rng.normal(0, 3, p.size[::-1])).clip(0, 255).astype("u1"))
        for p in pictures[100:]
    ]
    assert p_of(cd, pictures[100:]) > 0.05 and cd.explain(noisy).cause_kind == "noise"
    with pytest.raises(ValueError, match="applies the transform itself"):
        cd.predict(torch.zeros(5, 3, 14, 18))


@pytest.mark.parametrize("function", [TRANSFORM, lambda image: np.asarray(image.resize((16, 16)))])
def test_a_per_image_preprocess_fn_is_pointed_to_transform(folders, function):
    with pytest.raises(TypeError, match="pass transform="):
        watch(folders[0], preprocess_fn=function)


def test_transforms_that_cannot_be_right_are_refused(folders):
    other = T.Compose([T.Resize((16, 16)), *TRANSFORM.transforms[2:]])
    for x, options, message in (
        (X, {"transform": T.Compose([T.RandomHorizontalFlip(), TRANSFORM])}, "random"),
        (X, {"transform": lambda x: x / 255}, "one PIL image.*preprocess_fn="),
        (X, {"transform": TRANSFORM, "preprocess_fn": np.asarray}, "both"),
        (X[:, :16, :16] / 255, {"transform": TRANSFORM}, "fractions"),
        (ImageFolder(folders[0], TRANSFORM), {"transform": other}, "they differ"),
    ):
        with pytest.raises(ValueError, match=message):
            watch(x, **options)
