"""A detector takes subfolders for classes only when they are, and a guess never reassures."""

import numpy as np
import pytest
from support import digits, scenes, write_folder
from support.reading import read_all, spec_of

from abn_drift import ABNDrift, load_detector, save_detector
from abn_drift.cli import main
from abn_drift.images.subfolders import are_classes

X, Y = (part[:200] for part in digits("reference"))
LOTS = np.arange(200) // 20
NEW = digits("new")[0]


@pytest.fixture(scope="module")
def two_cameras(tmp_path_factory):
    """A folder from two cameras that a network tells apart perfectly, and later images from both."""
    x = scenes(260, 0)[0]
    x[1::2] //= 2
    folder = write_folder(tmp_path_factory.mktemp("cameras"), x[:200], ["yard", "hall"] * 100)
    return folder, x[200:]


def test_a_model_that_agrees_with_the_subfolders_confirms_the_guess(abn, tmp_path):
    write_folder(tmp_path, X, [f"{label}/day 1" for label in Y])
    cd = ABNDrift(tmp_path, model=abn, verbose=0)
    assert cd.accuracy > 0.85
    assert "the model agrees" in cd.assumption
    assert "estimated accuracy" in cd.explain(NEW).harm


def test_an_image_is_named_by_its_path_in_the_folder(tmp_path):
    write_folder(tmp_path, X[:2], ["1/day 1", "0/day 1"])
    names = read_all(tmp_path, spec_of(X))["name"]
    assert names.tolist() == ["0/day 1/1.png", "1/day 1/0.png"]


@pytest.mark.parametrize(
    "pattern, message",
    [
        ("cam{}", "not taken as classes"),
        ("module{:02}", "not taken as classes"),
        ("{}", "than chance"),
    ],
)
def test_cameras_and_lots_give_no_accuracy(abn, pattern, message, tmp_path, capsys):
    cd = ABNDrift(write_folder(tmp_path, X, [pattern.format(lot) for lot in LOTS]), model=abn)
    assert cd.accuracy is None
    assert message in cd.assumption
    assert message in capsys.readouterr().err
    assert "cannot be estimated" in cd.explain(NEW[:50] // 2).harm


def test_an_unconfirmed_guess_never_reassures_even_after_a_save(two_cameras, tmp_path):
    folder, later = two_cameras
    cd = ABNDrift(folder, "pytorch", epochs=8, verbose=0)
    save_detector(cd, tmp_path)
    for detector in (cd, load_detector(tmp_path)):
        assert detector.accuracy > 0.9
        assert "were taken as classes" in detector.assumption
        assert detector.explain(later).harm.startswith("Unclear: the reference's subfolders")


@pytest.mark.slow
def test_the_command_confirms_that_subfolders_are_classes(two_cameras, tmp_path):
    folder, later = two_cameras
    options = ["--subfolders", "classes", "--backend", "pytorch", "--epochs", "8"]
    assert main(["fit", str(folder), "--out", str(tmp_path / "saved"), *options]) == 0
    assert "estimated accuracy" in load_detector(tmp_path / "saved").explain(later).harm


def test_subfolders_can_be_classes_whatever_their_names(abn, tmp_path):
    write_folder(tmp_path, X, [f"day{label}" for label in Y])
    assert ABNDrift(tmp_path, model=abn, subfolders="classes", verbose=0).accuracy > 0.85


@pytest.mark.parametrize(
    "names, expected",
    [(["24B7", "7F3K", "L2024-07"], False), (["001.ak47", "002.flag", "3a"], True)],
)
def test_codes_of_lots_are_no_classes(names, expected):
    assert are_classes(names) is expected


def test_subfolders_are_read_as_groups(tmp_path):
    write_folder(tmp_path, X, LOTS)
    groups = read_all(tmp_path, spec_of(X, subfolders="groups"))["group"]
    assert np.unique(groups, return_counts=True)[1].tolist() == [20] * 10


def test_a_detector_takes_subfolders_as_groups(abn, tmp_path):
    cd = ABNDrift(write_folder(tmp_path, X, LOTS), model=abn, subfolders="groups", verbose=0)
    assert "those of one group are no more alike" in cd.dependence
    assert cd.accuracy is None
    assert cd.assumption is None
    assert len(set(cd.signals(tmp_path)["group"])) == 10


@pytest.mark.parametrize(
    "subfolders, message", [("groups", "every image in a subfolder"), ("days", "among")]
)
def test_a_value_of_subfolders_that_cannot_apply_is_refused(abn, subfolders, message):
    with pytest.raises(ValueError, match=message):
        ABNDrift(X, model=abn, subfolders=subfolders)
