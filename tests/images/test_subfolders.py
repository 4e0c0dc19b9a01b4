"""Folders are classes only when they are, and a guess never reassures."""

import numpy as np
import pytest
from support import digits, scenes, write_folder

from abn_drift import ABNDrift, load_detector, save_detector
from abn_drift.cli import main
from abn_drift.images.folders import are_classes
from abn_drift.images.sources import Source

pytestmark = pytest.mark.usefixtures("rough_causes")

X, Y = (part[:200] for part in digits("reference"))


@pytest.mark.parametrize(
    "names",
    [
        "2024-05-17 2024-05-18",
        "20240517 20240518",
        "17.05.2024 18.05.2024",
        "2023 2024",
        "05-17 05-18",
        "2024-05-17_good 2024-05-18_wet",
        "May17 June02",
        "Monday tue",
        "cam1 cam2 cam10",
        "cam1 cam2 misc",
        "0517 0518",
        "CameraA CameraB",
        "north_gate loading-dock",
        "lot-017 lot-018",
        "A1042 A1043",
        "48213 48214",
        "train val test",
        "工位1 工位2",
    ],
)
def test_runs_are_not_classes(names):
    assert not are_classes(names.split())


@pytest.mark.parametrize(
    "names",
    [
        "good defect",
        "0 1 2",
        "00000 00042",
        "n01440764 n01443537",
        "class_0 class_1",
        "car train",
        "猫 狗",
    ],
)
def test_classes_are(names):
    assert are_classes(names.split())


@pytest.mark.full_causes
def test_a_model_that_agrees_bears_the_guess_out(abn, tmp_path):
    cd = ABNDrift(
        write_folder(tmp_path, X, [f"{label}/day 1" for label in Y]), model=abn, verbose=0
    )
    assert cd.accuracy > 0.85 and "the model agrees" in cd.assumption
    assert "estimated accuracy" in cd.explain(digits("new")[0]).harm
    assert cd.signals(tmp_path)["name"][0] == f"0/day 1/{np.flatnonzero(Y == 0)[0]}.png"


@pytest.mark.full_causes
@pytest.mark.parametrize(
    "pattern, said", [("cam{}", "not taken as classes"), ("{}", "than chance")]
)
def test_runs_give_no_accuracy(abn, pattern, said, tmp_path, capsys):
    cd = ABNDrift(
        write_folder(tmp_path, X, [pattern.format(i // 20) for i in range(200)]), model=abn
    )
    assert cd.accuracy is None and said in cd.assumption and said in capsys.readouterr().err
    assert "cannot be estimated" in cd.explain(digits("new")[0][:50] // 2).harm


@pytest.mark.full_causes
def test_a_guess_never_reassures_until_it_is_confirmed(tmp_path, capsys):
    """The built-in network tells two cameras apart perfectly."""
    x, y = scenes(260, 0)[0], np.arange(260) % 2
    x[y == 1] //= 2
    folder = write_folder(tmp_path / "images", x[:200], np.array(["yard", "hall"])[y])
    cd = ABNDrift(folder, "pytorch", epochs=8, verbose=0)
    save_detector(cd, tmp_path / "guessed")
    for detector in (cd, load_detector(tmp_path / "guessed")):
        assert detector.accuracy > 0.9 and "were taken as classes" in detector.assumption
        assert detector.explain(x[200:]).harm.startswith("Unclear: the reference's subfolders")
    options = ["--subfolders", "classes", "--backend", "pytorch", "--epochs", "8"]
    assert main(["fit", str(folder), "--out", str(tmp_path / "told"), *options]) == 0
    assert "estimated accuracy" in load_detector(tmp_path / "told").explain(x[200:]).harm


@pytest.mark.full_causes
def test_subfolders_can_be_groups_classes_or_nothing(abn, tmp_path):
    lots = write_folder(tmp_path / "lots", X, np.arange(200) // 20)
    cd = ABNDrift(lots, model=abn, subfolders="groups", verbose=0)
    assert "10 stated groups" in cd.dependence and cd.accuracy is None is cd.assumption
    assert len(set(cd.signals(lots)["group"])) == 10
    named = write_folder(tmp_path / "named", X, [f"day{label}" for label in Y])
    assert ABNDrift(named, model=abn, subfolders="classes", verbose=0).accuracy > 0.85
    assert Source(lots, subfolders="ignore").labels is None
    for source, value, cause in [
        (X, "groups", "every image in a subfolder"),
        (lots, "days", "among"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ABNDrift(source, model=abn, subfolders=value)


@pytest.mark.full_causes
def test_what_is_no_source_is_explained(scene_cd, tmp_path):
    with pytest.raises(FileNotFoundError):
        scene_cd.predict(tmp_path / "absent")
    with pytest.raises(ValueError, match="got none"):
        scene_cd.predict(tmp_path)
    np.savez(tmp_path / "two.npz", a=X, b=X)
    with pytest.raises(ValueError, match="under 'x'"):
        Source(tmp_path / "two.npz")
