"""What whole detectors make of files, videos and large images.

The other modules here test the same reading with no fit, so the longer variants here are slow tests.
"""

import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import digits, p_of, scenes, write_folder
from support.classifiers import torch_classifier
from support.filming import write_video
from support.image_files import write_tiffs
from support.reading import spec_of

from abn_drift import ABNDrift, save_detector, shifts
from abn_drift.cli import main
from abn_drift.images.reading import read
from abn_drift.networks import build_abn

COLOUR = scenes(130, 0)[0]
GREY = COLOUR[..., 0]


def untrained(x_ref, shape=(16, 16, 1), **options):
    """Fit on an untrained network, which is enough for the pixels' own signals."""
    return ABNDrift(x_ref, model=build_abn(shape, 2, backend="pytorch"), verbose=0, **options)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def colour_cd():
    return untrained(COLOUR[:60], (16, 16, 3))


@pytest.fixture
def memory_map(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (600, 256, 256))
    x[:] = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8)
    return x


@pytest.mark.parametrize(
    "scale",
    [
        pytest.param(lambda x: x / np.float32(255), marks=pytest.mark.slow),
        lambda x: x.astype(np.int16) * 9 - 1000,
        pytest.param(lambda x: x.astype(np.uint16) + 29_000, marks=pytest.mark.slow),
    ],
    ids=["fractions", "hounsfield", "centikelvin"],
)
def test_a_detector_is_the_same_from_files_and_from_arrays(scale, tmp_path):
    reference, new = scale(GREY[:100]), scale(GREY[100:])
    from_arrays = untrained(reference)
    from_files = untrained(write_tiffs(tmp_path / "old", reference))
    files = write_tiffs(tmp_path / "new", new)
    scores = {cd.score(batch) for cd in (from_arrays, from_files) for batch in (new, files)}
    assert len(scores) == 1
    assert p_of(from_files, files) > 0.05

    blurred = scale(shifts.apply(GREY[100:], "blur", "small"))
    p_val = p_of(from_files, write_tiffs(tmp_path / "blurred", blurred))
    assert p_val == p_of(from_arrays, blurred)
    assert p_val < 0.01


@pytest.mark.slow
def test_faint_noise_is_found_in_deep_files_that_a_function_mends(tmp_path):
    kelvin = 290 + GREY / np.float32(20)
    kelvin[:, 0, 0] = np.nan
    cd = untrained(
        write_tiffs(tmp_path / "old", kelvin[:100]),
        preprocess_fn=lambda x: (np.nan_to_num(x, nan=290) - 290) / 13,
    )
    p_val = p_of(cd, write_tiffs(tmp_path / "new", kelvin[100:]))
    assert p_val == p_of(cd, kelvin[100:])
    assert p_val > 0.05
    noisy = kelvin[100:] + np.random.default_rng(0).normal(0, 0.3, (30, 16, 16)).astype("f")
    assert p_of(cd, write_tiffs(tmp_path / "noisy", noisy)) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("ink, suffix", [(0, ".png"), (255, ".png"), (0, ".tif")])
def test_blurred_ink_on_a_transparent_ground_is_found(ink, suffix, tmp_path):
    def inked(name, strokes):
        pixels = np.full((*strokes.shape, 4), ink, np.uint8)
        pixels[..., 3] = strokes
        return write_folder(tmp_path / name, pixels, suffix=suffix)

    x = digits("reference")[0][:130]
    cd = untrained(inked("old", x[:100]), (8, 8, 3))
    assert p_of(cd, inked("new", x[100:])) > 0.05
    assert p_of(cd, inked("blurred", shifts.apply(x[100:], "blur"))) < 1e-6


def test_a_reference_with_no_variation_is_refused():
    with pytest.raises(ValueError, match="some variation"):
        untrained(np.full((50, 16, 16, 3), [200, 0, 0], np.uint8), (16, 16, 3))


def test_slight_defocus_that_shrinking_would_erase_is_found():
    def photographs(seed, n, sigma=0.0):
        rng = np.random.default_rng(seed)
        for _ in range(n):
            coarse = rng.uniform(60, 190, (6, 8)).repeat(128, 0).repeat(128, 1)
            image = coarse + rng.uniform(5, 15) * rng.standard_normal(coarse.shape, np.float32)
            blurred = ndimage.gaussian_filter(image, sigma)
            yield Image.fromarray(blurred.clip(0, 255).astype(np.uint8))

    cd = ABNDrift(photographs(0, 60), "pytorch", epochs=1, verbose=0)
    assert p_of(cd, photographs(1, 10)) > 0.05
    explanation = cd.explain(photographs(1, 10, sigma=0.5))
    assert explanation.families["detail"] < 0.05
    assert explanation.families["layout"] > 0.05
    assert explanation.cause_kind == "blur"


def test_large_grey_files_can_feed_a_colour_model(tmp_path):
    x = scenes(80, 0, 144, 144)[0][..., 0]
    cd = ABNDrift(
        write_folder(tmp_path, x[:50]),
        model=torch_classifier(),
        preprocess_fn=lambda x: x[:, ::6, ::6].repeat(3, 3) / 255,
        epochs=1,
        verbose=0,
    )
    assert p_of(cd, x[50:]) > 0.05
    assert cd.explain(shifts.apply(x[50:], "blur")).cause_kind == "blur"
    assert cd.audit(x[50:], batch_sizes=[10], trials=5).power["medium blur"][10] == 1


def test_the_memory_of_reading_follows_the_batch_size(memory_map):
    spec = spec_of(memory_map[:4])
    batches = read(memory_map, spec, batch_size=4)
    assert peak_bytes(lambda: [len(batch.context) for batch in batches]) < memory_map.nbytes / 10


@pytest.mark.slow
def test_the_memory_of_a_detector_follows_the_batch_size(memory_map):
    cd = ABNDrift(memory_map[:30], "pytorch", epochs=1, batch_size=4, verbose=0)
    assert peak_bytes(lambda: cd.signals(memory_map)) < memory_map.nbytes / 3


def test_an_explanation_names_a_videos_times_and_frames(colour_cd, tmp_path):
    path = write_video(tmp_path / "2024-05-17T09-30-00.mkv", COLOUR[70:])
    explanation = colour_cd.explain(path)
    assert explanation.start == "2024-05-17T09:30:00"
    assert explanation.end == "2024-05-17T09:30:06"
    assert explanation.ranked_names[0].startswith(f"{path.name} at ")


def test_the_command_samples_a_video(colour_cd, tmp_path, capsys):
    path = write_video(tmp_path / "a.mp4", COLOUR[70:], codec="mpeg4")
    save_detector(colour_cd, tmp_path / "saved")
    main(["check", str(tmp_path / "saved"), str(path), "--fps", "5"])
    assert "in 30 images" in capsys.readouterr().out
