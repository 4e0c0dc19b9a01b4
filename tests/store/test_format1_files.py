"""A detector that was fitted in format 1 goes on reading files as it did then."""

import pickle

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, assert_same, write_folder
from support.image_files import write_tiffs

from abn_drift import load_detector, save_detector
from abn_drift.images.form import Form
from abn_drift.images.preprocess import Preprocess
from abn_drift.images.spec import ImageSpec
from abn_drift.store.encoders import dump_spec, load_spec
from abn_drift.store.migrations import format2
from abn_drift.store.migrations.format1_files import Format1FileReader, Format1Spec

X = np.load(FIXTURES / "format-1" / "batches.npz")["clean"]
SIXTEEN_BITS = X * np.uint16(257)
FORM = Form(2, 2, 1)


@pytest.fixture(scope="module", params=["as released", "saved again", "pickled"])
def cd(request, tmp_path_factory):
    released = load_detector(FIXTURES / "format-1" / "built-in")
    if request.param == "pickled":
        return pickle.loads(pickle.dumps(released))
    if request.param == "saved again":
        folder = tmp_path_factory.mktemp("again")
        save_detector(released, folder)
        return load_detector(folder)
    return released


def test_alpha_is_dropped(cd, tmp_path):
    transparent = np.concatenate([X, np.zeros_like(X[..., :1])], axis=3)
    assert cd.score(write_folder(tmp_path, transparent)) == cd.score(X)


def test_deep_colour_is_cut_to_bytes(cd, tmp_path):
    assert cd.score(write_tiffs(tmp_path / "deep", SIXTEEN_BITS)) == cd.score(X)


def test_deep_grey_is_scaled_to_bytes(cd, tmp_path):
    files = write_folder(tmp_path, SIXTEEN_BITS[..., 0])
    assert_same(cd.signals(files), cd.signals(X[..., :1].repeat(3, 3)))


@pytest.mark.parametrize("file_unit, expected", [(1, 51), (255, 0.2), (1 / 257, 51 * 257)])
def test_files_are_brought_to_the_references_scale(file_unit, expected):
    pixels, _ = Format1FileReader(file_unit).decode(Image.new("L", (2, 2), 51), FORM)
    np.testing.assert_allclose(pixels, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "spec, file_unit",
    [
        (ImageSpec(given=FORM, form=FORM), None),
        (Format1Spec(given=FORM, form=FORM, file_unit=255.0), 255.0),
    ],
    ids=["present", "format 1"],
)
def test_a_saved_spec_says_how_its_files_are_read(spec, file_unit):
    state = dump_spec(spec)
    assert state["format_1_file_unit"] == file_unit
    assert load_spec(state, Preprocess(), None) == spec


def test_a_format_1_detector_that_was_saved_in_format_2_keeps_its_file_unit():
    spec = dump_spec(ImageSpec(given=FORM, form=FORM))
    del spec["format_1_file_unit"]
    for key, file_unit in {"given": 255.0, "form": 1.0}.items():
        spec[key].update(backdrop=None, file_unit=file_unit)
    upgraded = format2.upgrade_encoder({"spec": spec})["spec"]
    expected = Format1Spec(given=FORM, form=FORM, file_unit=255.0)
    assert load_spec(upgraded, Preprocess(), None) == expected
