"""The user's transform of one PIL image."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from support import assert_same, p_of, scenes, write_folder
from support.classifiers import torch_classifier
from support.reading import assert_reads_as, read_all, spec_of

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector

T = pytest.importorskip("torchvision").transforms
TO_INPUT = T.Compose([T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.2, 0.2))])
TRANSFORM = T.Compose([T.Resize(18), T.CenterCrop(16), TO_INPUT])
# It keeps an image's proportions, needs colour, and shrinks away noise.
SHRINK = T.Compose([T.Resize(14), TO_INPUT])

X = scenes(160, 0, 24, 30)[0]
REFERENCE, NEW = X[:130], X[130:]
PICTURES = [Image.fromarray(image) for image in NEW]
TENSORS = torch.stack([TRANSFORM(picture) for picture in PICTURES])


def fit(x_ref, **options):
    return ABNDrift(x_ref, model=torch_classifier(), verbose=0, epochs=1, **options)


def large_grey_pictures(n):
    """Make grey pictures of 140x180 pixels, of which every fourth is narrower."""
    x = scenes(n, 0, 140, 180)[0][..., 0]
    return [Image.fromarray(image[:, :150] if i % 4 == 0 else image) for i, image in enumerate(x)]


@pytest.fixture(scope="module")
def spec():
    return spec_of(REFERENCE, transform=TRANSFORM)


@pytest.fixture(scope="module")
def cd():
    return fit(REFERENCE, transform=TRANSFORM)


@pytest.mark.parametrize(
    "x",
    [NEW, NEW.astype("f"), NEW.astype(int), torch.tensor(NEW).permute(0, 3, 1, 2), PICTURES],
    ids=["bytes", "floats", "integers", "channels first", "pil"],
)
def test_images_as_a_camera_gives_them_are_transformed(spec, x):
    assert_reads_as(x, TENSORS, spec)


def test_files_are_transformed(spec, tmp_path):
    assert_reads_as(write_folder(tmp_path, NEW), TENSORS, spec)


def test_transformed_tensors_reach_the_model_as_they_are(cd):
    probabilities = cd.predict(TENSORS, return_probs=True)["data"]["probs_test"]
    expected = torch_classifier().eval()(TENSORS).softmax(1).detach()
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_a_saved_transform_loads_only_with_allow_pickle(cd, tmp_path):
    save_detector(cd, tmp_path)
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)
    assert_same(load_detector(tmp_path, allow_pickle=True).signals(PICTURES), cd.signals(TENSORS))


def test_a_pickled_detector_keeps_its_transform(cd, tmp_path):
    copy = pickle.loads(pickle.dumps(cd))
    assert_same(copy.signals(write_folder(tmp_path, NEW)), cd.signals(TENSORS))


def test_a_stream_takes_one_frame_picture_or_tensor(cd):
    online = ABNDriftOnline.from_detector(cd, ert=1000)
    steps = [online.predict(x)["data"]["time"] for x in (NEW[0], PICTURES[1], TENSORS[2])]
    assert steps == [1, 2, 3]


def test_a_cause_is_named_through_a_transform(cd):
    blurred = [picture.filter(ImageFilter.GaussianBlur(1)) for picture in PICTURES]
    assert cd.explain(blurred).cause_kind == "blur"


def test_grey_pictures_of_several_sizes_come_out_alike_in_colour():
    pictures = large_grey_pictures(4)
    spec = spec_of(pictures, transform=SHRINK)
    assert read_all(pictures, spec)["pixels"].shape == (4, 14, 18, 3)


def test_tensors_are_refused_where_native_crops_precede_the_transform():
    spec = spec_of(large_grey_pictures(4), transform=SHRINK)
    with pytest.raises(ValueError, match="applies the transform itself"):
        read_all(torch.zeros(5, 3, 14, 18), spec)


@pytest.mark.slow
def test_noise_that_the_transform_shrinks_away_is_found():
    pictures = large_grey_pictures(130)
    cd = fit(pictures[:100], transform=SHRINK)
    rng = np.random.default_rng(0)
    noisy = [
        np.asarray(picture) + rng.normal(0, 3, picture.size[::-1]) for picture in pictures[100:]
    ]
    noisy = [Image.fromarray(image.clip(0, 255).astype(np.uint8)) for image in noisy]
    assert p_of(cd, pictures[100:]) > 0.05
    found = cd.explain(noisy)
    assert found.is_drift
    # Which comes first depends on the seed.
    assert "noise" in (found.cause_kind, *found.runners_up)


@pytest.mark.parametrize("function", [TRANSFORM, lambda image: np.asarray(image.resize((16, 16)))])
def test_a_preprocess_fn_for_one_image_is_pointed_to_transform(function, tmp_path):
    with pytest.raises(TypeError, match="pass transform="):
        spec_of(write_folder(tmp_path, NEW), function)


@pytest.mark.parametrize(
    "x_ref, options, message",
    [
        (X, {"transform": T.Compose([T.RandomHorizontalFlip(), TRANSFORM])}, "random"),
        (X, {"transform": lambda x: x / 255}, "one PIL image.*preprocess_fn="),
        (X, {"transform": TRANSFORM, "preprocess_fn": np.asarray}, "both"),
        (X[:, :16, :16] / 255, {"transform": TRANSFORM}, "fractions"),
    ],
    ids=["random", "for arrays", "beside preprocess_fn", "not the reference's"],
)
def test_a_transform_that_cannot_be_right_is_refused(x_ref, options, message):
    torch.manual_seed(0)
    with pytest.raises(ValueError, match=message):
        fit(x_ref, **options)
