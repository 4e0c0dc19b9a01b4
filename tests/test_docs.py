"""The docs' code, the examples and the benchmarks run, and their links lead somewhere."""

import re
import runpy

import numpy as np
import pytest
import torch
import transformers
from support import DATA, ROOT, needs_data, python, scenes, write_folder
from support.classifiers import (
    keras_functional,
    named,
    small_resnet,
    timm_folder,
    to_onnx,
    torch_classifier,
)
from support.models import Ending, Segmenter, Yolo, areas, as_boxes, blobs, thirds

from abn_drift import ABNDrift, shifts
from abn_drift.networks.user_model import UserModel

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]
NEED_SERVERS = ("scaling.md", "serving.md")  # The tests of Ray and of MLServer make the same calls.


def models_for_recipes():
    timm_folder("timm/resnet18.a1_in1k")
    size = {"shortest_edge": 32, "longest_edge": 32}
    named(
        "detection", "detr", transformers.DetrImageProcessor(size=size), "facebook/detr-resnet-50"
    )
    backbone = transformers.Dinov2Model(
        transformers.Dinov2Config(16, 1, 2, image_size=16, patch_size=4)
    )
    for part in (backbone, transformers.ViTImageProcessor(size=16)):
        part.save_pretrained("facebook/dinov2-small")
    model, example = torch_classifier().eval(), (torch.zeros(2, 3, 32, 32),)
    torch.jit.trace(model, example).save("model.pt")
    torch.export.save(torch.export.export(model, example), "model.pt2")
    to_onnx(model, "model.onnx", example)
    return {
        "transform": lambda image: np.asarray(image.resize((32, 32))) / 255,
        "yolo": Yolo(),
        "segmenter": Segmenter(),
        "regressor": Ending(areas),
        "tagger": Ending(thirds),
        "keras_classifier": keras_functional(),
    }


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name == "models.md"))
        for page in PAGES
        if page.name not in NEED_SERVERS
    ],
)
def test_the_code_on_each_page(page, scene_cd, tmp_path, monkeypatch):
    """The page's folders are made up, and tiny local models stand under the hub's names."""
    monkeypatch.chdir(tmp_path)
    x, y = scenes(320, 5)
    for folder, part in zip(
        ("training", "reference", "held_out", "today"), np.split(np.arange(320), [60, 220, 280])
    ):
        write_folder(folder, x[part], y[part])
    for part in small_resnet():
        part.save_pretrained("microsoft/resnet-50")
    frames = [*x[:20], *shifts.apply(x[20:40], "blur")]
    names = {
        "cd": scene_cd,
        "classifier": torch_classifier(),
        "frames": frames,
        "x_ref": x[:200],
        "y_ref": y[:200],
        "x": x[200:],
        **(models_for_recipes() if page.name == "models.md" else {}),
    }
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)), names)
    assert isinstance(names["cd"], ABNDrift)


def test_the_guides_wrapper_gives_one_box_for_each_object():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.S)
    names = {}
    exec(next(block for block in blocks if "class Boxes" in block).partition("to_input")[0], names)
    x = blobs(20, 0).astype("f") / 255
    found = []
    for model in (names["Boxes"](Yolo()), Ending(as_boxes)):
        watched = UserModel(model, {}, None)
        watched.configure(x, None, None, None)
        found.append(
            [
                sorted(zip(*np.round([f.label, f.x, f.y], 3)[:, f.amount > 0]))
                for f in watched(x).finds
            ]
        )
    assert found[0] == found[1] and sum(map(len, found[0])) > 50


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / (target or page.name)
            assert path.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings], (
                page.name,
                anchor,
            )


def test_the_api_reference_is_current():
    pytest.importorskip("ray")
    assert (
        runpy.run_path(str(ROOT / "docs" / "make_api.py"))["render"]()
        == (ROOT / "docs" / "api.md").read_text()
    )


def test_figures_take_the_tables_that_a_benchmark_printed(capsys):
    runpy.run_path(str(ROOT / "examples/benchmarks/tables.py"))["table"]("A: %", ["n"], [[2]])
    written = runpy.run_path(str(ROOT / "docs" / "make_figures.py"))["written"]
    page = "<!-- table: A: % -->\n| old |\n\nText.\n<!-- table: B -->\n| kept |\n"
    expected = page.replace("| old |", "| n |\n| --- |\n| 2 |")
    assert written(page, capsys.readouterr().out) == (expected, ["B"])


def script(path, *arguments, cwd):
    code = "import runpy; del sys.argv[0]; sys.path[0] = sys.argv[0].rpartition('/')[0]\n"
    return python(
        code + "runpy.run_path(sys.argv[0], run_name='__main__')",
        ROOT / "examples" / path,
        *arguments,
        without=["tensorflow"],
        cwd=cwd,
    )


def test_the_quickstart(tmp_path):
    printed = script("quickstart.py", cwd=tmp_path)
    assert re.findall(r"-\d\d: (\w+)", printed) == ["normal"] * 3 + ["fault"] * 3
    assert "Cause: local obstruction" in printed and (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_the_camera_example(tmp_path):
    assert int(re.search(r"Alarm at frame (\d+)", script("camera.py", cwd=tmp_path))[1]) > 1000


@needs_data
def test_the_paper_benchmark_at_its_smallest_and_resumed(tmp_path):
    pytest.importorskip("scipy", "1.14", reason="ClassifierDrift fails on so few images before it")
    options = "--data", DATA, "--out", tmp_path, "--quick", "--size", 30, "--datasets", "mnist"
    printed = script("benchmarks/paper.py", *options, cwd=tmp_path)
    assert "share of detections" in printed and "SpotTheDiffDrift" in printed
    assert script("benchmarks/paper.py", *options, cwd=tmp_path) == printed
