"""The rules that choose a model's layers, on hand-made shapes."""

import pytest

from abn_drift.networks import taps
from abn_drift.networks.traces import LayerOutput, Trace, Traces

SIZE = (224, 224)


def feature_map(shapes, size=SIZE, has_decoder=False):
    return taps.choose(shapes, size, channel_axis=1, layer=None, has_decoder=has_decoder)[-1]


def test_the_last_map_of_4x4_or_more_is_chosen():
    shapes = {"stem": (16, 56, 56), "body": (64, 7, 7), "coarse": (128, 3, 3), "pool": (128, 1, 1)}
    assert feature_map(shapes).name == "body"


def test_a_model_with_a_decoder_is_read_at_its_widest():
    shapes = {"stem": (16, 56, 56), "middle": (256, 7, 7), "decoder": (16, 112, 112)}
    assert feature_map(shapes, has_decoder=True).name == "middle"


def test_a_model_with_no_grid_has_no_taps():
    assert taps.choose({"pool": (8, 1, 1)}, SIZE, 1, None, False) == []


@pytest.mark.parametrize(
    "tokens, side, trailing",
    [
        pytest.param(196, 14, 0, id="patches alone"),
        pytest.param(201, 14, 0, id="class and register tokens"),
        pytest.param(49, 7, 0, id="merged patches"),
        pytest.param(297, 14, 100, id="queries last"),
    ],
)
def test_tokens_lie_on_an_earlier_grid(tokens, side, trailing):
    tap = feature_map({"patches": (96, 14, 14), "block": (tokens, 96)})
    assert (tap.name, tap.height, tap.width, tap.trailing) == ("block", side, side, trailing)


def test_tokens_with_no_earlier_grid_take_the_images_proportions():
    tap = feature_map({"block": (1 + 8 * 16, 96)}, size=(128, 256))
    assert (tap.height, tap.width) == (8, 16)


def test_attention_among_tokens_is_no_feature_map():
    shapes = {"patches": (96, 14, 14), "block": (197, 96), "attention": (12, 197, 197)}
    assert feature_map(shapes).name == "block"


@pytest.mark.parametrize(
    "shape, magnitudes, is_readable",
    [
        pytest.param((49, 8), (1, 9, 1), True, id="tokens"),
        pytest.param((49, 8), (1, 1, 1), False, id="position codes"),
        pytest.param((49, 8), (1, 9, 1.1), False, id="shuffled tokens"),
        pytest.param((100, 8), (1, 9, 1), False, id="queries"),
    ],
)
def test_only_layers_that_follow_the_image_are_readable(shape, magnitudes, is_readable):
    runs = [Trace(2, {}, [LayerOutput("layer", (2, *shape), each)]) for each in magnitudes]
    assert ("layer" in taps.readable(Traces(*runs), queries=100)) == is_readable
