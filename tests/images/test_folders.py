"""Which files of a folder are read, and which names of subfolders pass for classes."""

import shutil

import pytest
from support import scenes, write_folder
from support.image_files import HEIC
from support.reading import read_all, spec_of

from abn_drift.images.folders import list_folder
from abn_drift.images.subfolders import are_classes

X = scenes(3, 1)[0]


@pytest.fixture
def with_sidecars(tmp_path):
    """A folder of ten images, each with two other files that are named after it."""
    write_folder(tmp_path, X, suffix=".jpg")
    for i in range(7):
        shutil.copy(HEIC / "turned.heic", tmp_path / f"photo{i}.HEIC")
    for image in list(tmp_path.iterdir()):
        image.with_suffix(".txt").touch()
        image.with_name(f"{image.name}.json").touch()
    return tmp_path


def test_sidecars_may_outnumber_the_images(with_sidecars):
    assert len(read_all(with_sidecars, spec_of(X))) == 10


def test_other_files_may_not_outnumber_the_images(with_sidecars):
    for i in range(11):
        (with_sidecars / f"scan{i}.dcm").touch()
    with pytest.raises(ValueError, match="10 of them and 11 file.*scan0.dcm"):
        list_folder(with_sidecars)


def test_files_are_listed_in_natural_order(tmp_path):
    for name in ("frame10.png", "frame9.png", "frame100.png"):
        (tmp_path / name).touch()
    assert list_folder(tmp_path) == ["frame9.png", "frame10.png", "frame100.png"]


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
def test_dates_cameras_and_lots_are_not_classes(names):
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
def test_words_and_small_numbers_are_classes(names):
    assert are_classes(names.split())


def test_a_link_to_an_image_of_the_same_folder_is_left_out(tmp_path):
    for name in "gate/2024-05-17T09-30-00.jpg", "gate/.store/a.jpg", "elsewhere.jpg":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {
        "lastsnap.jpg": "2024-05-17T09-30-00.jpg",
        "a.jpg": ".store/a.jpg",
        "b.jpg": "../elsewhere.jpg",
    }
    for name, target in links.items():
        (tmp_path / "gate" / name).symlink_to(target)
    assert list_folder(tmp_path / "gate") == ["2024-05-17T09-30-00.jpg", "a.jpg", "b.jpg"]
