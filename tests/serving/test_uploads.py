"""Uploaded files stay in memory, unless a user's function needs their paths. These need no server."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import digits
from support.serving import NEW, encoded

from abn_drift import ABNDrift, save_detector
from abn_drift.reference.detector import Detector

pytest.importorskip("mlserver")

from mlserver.errors import InferenceError  # noqa: E402
from mlserver.settings import ModelParameters, ModelSettings  # noqa: E402
from mlserver.types import InferenceRequest, RequestInput  # noqa: E402

from abn_drift.serving import ABNDriftRuntime  # noqa: E402

FILES = [encoded(image, "JPEG" if index % 2 else "PNG") for index, image in enumerate(NEW[:40])]


def write_files(folder, files):
    folder.mkdir()
    suffixes = [".png" if file.startswith(b"\x89PNG") else ".jpg" for file in files]
    paths = [folder / f"{index}{suffix}" for index, suffix in enumerate(suffixes)]
    for path, file in zip(paths, files):
        path.write_bytes(file)
    return paths


@pytest.fixture(scope="module")
def opening_cd(abn, tmp_path_factory):
    """A detector whose `preprocess_batch_fn` opens each file itself."""

    def open_files(paths):
        images = []
        for path in paths:
            if not isinstance(path, Path):  # A save tries the function on a made-up array.
                raise TypeError
            with Image.open(str(path)) as image:
                if image.size != (8, 8):
                    raise ValueError(f"{path} is too large")
                images.append(np.asarray(image))
        return np.stack(images)

    files = [encoded(image) for image in digits("reference")[0][:100]]
    paths = write_files(tmp_path_factory.mktemp("reference") / "files", files)
    return ABNDrift(paths, model=abn, preprocess_batch_fn=open_files, verbose=0)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty folder that stands for the system's temporary one."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def killed(temporary, tmp_path, monkeypatch):
    """A copy of the temporary folder, as a kill would leave it while a request's images are read."""
    observe = Detector.observe

    def copy_then_observe(*arguments):
        shutil.copytree(temporary, tmp_path / "killed", dirs_exist_ok=True)
        return observe(*arguments)

    monkeypatch.setattr(Detector, "observe", copy_then_observe)
    return tmp_path / "killed"


def serve(folder, files=None):
    """Load the runtime on a saved detector, send it any files as one window, and return the p-values."""

    async def run():
        extra = {"batch_size": len(FILES), "allow_pickle": True}
        parameters = ModelParameters(uri=str(folder), extra=extra)
        runtime = ABNDriftRuntime(
            ModelSettings(name="uploads", implementation=ABNDriftRuntime, parameters=parameters)
        )
        await runtime.load()
        try:
            if files is None:
                return None
            tensor = RequestInput(name="x", shape=[len(files)], datatype="BYTES", data=files)
            response = await runtime.predict(InferenceRequest(inputs=[tensor]))
            return next(list(each.data) for each in response.outputs if each.name == "p_val")
        finally:
            await runtime.unload()

    return asyncio.run(run())


def test_uploaded_files_never_reach_the_disk(cd, killed, tmp_path):
    save_detector(cd, tmp_path / "detector")
    p_values = serve(tmp_path / "detector", FILES)
    assert list(killed.iterdir()) == []
    assert p_values == [cd.score(write_files(tmp_path / "files", FILES))[0]]


def test_a_preprocess_batch_fn_still_gets_the_paths_of_real_files(opening_cd, temporary, tmp_path):
    save_detector(opening_cd, tmp_path / "detector")
    expected, _ = opening_cd.score(write_files(tmp_path / "files", FILES))
    assert serve(tmp_path / "detector", FILES) == [expected]
    assert list(temporary.iterdir()) == []


def test_its_errors_name_a_file_by_its_index(opening_cd, tmp_path):
    save_detector(opening_cd, tmp_path)
    with pytest.raises(InferenceError, match="^image 1 is too large"):
        serve(tmp_path, [FILES[0], encoded(NEW[0].repeat(2, 0))])


def test_its_files_that_a_kill_leaves_go_at_that_models_next_load(
    opening_cd, temporary, killed, tmp_path
):
    for name in "detector", "another":
        save_detector(opening_cd, tmp_path / name)
    serve(tmp_path / "detector", FILES)
    shutil.copytree(killed, temporary, dirs_exist_ok=True)
    serve(tmp_path / "another")
    assert len(list(temporary.glob("*/*"))) == len(FILES)
    serve(tmp_path / "detector")
    assert list(temporary.iterdir()) == []
