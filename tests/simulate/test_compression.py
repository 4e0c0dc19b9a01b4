"""The traces of encoders, and the quality that images were saved at."""

import io

import numpy as np
import pytest
from PIL import Image
from support import scenes

from abn_drift.simulate.compression import jpeg, jpeg_quality_of, video_codec

X = scenes(4, seed=0, height=40, width=56)[0].astype(np.float32)


def saved_by_pillow(x, quality):
    images = []
    for image in x.astype(np.uint8):
        file = io.BytesIO()
        Image.fromarray(image.squeeze()).save(file, "JPEG", quality=quality)
        images.append(np.asarray(Image.open(file)))
    return np.float32(images).reshape(x.shape)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [40, 75, 90])
def test_the_quality_that_images_were_saved_at_is_found(quality, channels):
    found = jpeg_quality_of(saved_by_pillow(X[..., :channels], quality))
    assert found == pytest.approx(quality, abs=1)


def test_images_that_were_never_compressed_show_no_quality():
    assert jpeg_quality_of(X) is None


def test_images_under_one_block_show_no_quality():
    assert jpeg_quality_of(saved_by_pillow(X[:, :8], 50)) is None


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_does_what_pillows_does(channels):
    x = X[..., :channels]
    assert np.abs(jpeg(x, 50) - saved_by_pillow(x, 50)).mean() < 0.5


@pytest.mark.parametrize("encoder", [jpeg, video_codec])
def test_a_lower_quality_loses_more(encoder):
    low, high = (np.abs(encoder(X, q, np.random.default_rng(0)) - X).mean() for q in (20, 90))
    assert low > high
