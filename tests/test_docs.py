"""The docs' code, the examples and the benchmarks run, and the package keeps to its layers."""

import ast
import re
import runpy

import numpy as np
import pytest
from support import DATA, ROOT, needs_data, python, scenes, write_folder
from test_own_models import small_resnet, torch_classifier

from abn_drift import ABNDrift, shifts

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name != "scaling.md"], ids=lambda page: page.name
)
def test_the_code_on_each_page(page, scene_cd, tmp_path, monkeypatch):
    """The page's folders are made up, and a tiny local model stands under the hub's name."""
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
    }
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)), names)
    assert isinstance(names["cd"], ABNDrift)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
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
    assert "clean batch: is_drift=0" in printed and "Cause: blur" in printed
    assert (tmp_path / "attention.png").exists() and (tmp_path / "report.html").exists()


def test_the_camera_example(tmp_path):
    assert int(re.search(r"Alarm at frame (\d+)", script("camera.py", cwd=tmp_path))[1]) > 1000


@needs_data
def test_the_paper_benchmark_at_its_smallest_and_resumed(tmp_path):
    pytest.importorskip("scipy", "1.14", reason="ClassifierDrift fails on so few images before it")
    options = "--data", DATA, "--out", tmp_path, "--quick", "--size", 30, "--datasets", "mnist"
    printed = script("benchmarks/paper.py", *options, cwd=tmp_path)
    assert "share of detections" in printed and "SpotTheDiffDrift" in printed
    assert script("benchmarks/paper.py", *options, cwd=tmp_path) == printed


LAYERS = [
    {"state", "atomic", "cautions", "table", "overrides", "pickling"},
    {"stats", "images"},
    {"shifts", "networks"},
    {"signals"},
    {"detect"},
    {"explain", "store"},
    {"cd"},
    {"serving", "distributed"},
    {"cli", "__init__"},
]


def test_imports_run_one_way():
    level = {name: i for i, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "abn_drift").rglob("*.py"):
        parts = path.relative_to(ROOT / "abn_drift").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for target in (
                    [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                ):
                    assert level[target] < level[parts[0]], (path, target)
            elif (
                isinstance(node, ast.ImportFrom)
                and node.module
                and node.module.startswith("alibi_detect")
            ):
                assert parts[0] == "cd", path
