"""The docs' code, the examples and the benchmarks run. `mkdocs build` checks the links."""

import re
import runpy
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from support import DATA, ROOT, needs_data, parts, python, scenes, write_folder
from support.classifiers import (
    keras_functional,
    named,
    small_resnet,
    timm_folder,
    to_onnx,
    torch_classifier,
)
from support.detectors import copy_of
from support.models import Ending, Segmenter, Yolo, areas, as_boxes, blobs, thirds

from abn_drift import ABNDrift, load_detector, shifts
from abn_drift.cli import main
from abn_drift.networks.user_model import UserModel

# The tests of Ray and of MLServer make the same calls as these pages.
NEED_SERVERS = "docs/scaling.md", "docs/serving.md"


def models_for_recipes():
    """Save tiny models under the names that docs/models.md uses, and return its other variables."""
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


def code_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.fixture
def run_page(scene_cd, tmp_path, monkeypatch, capsys):
    """Give a function that runs a page's code, and returns its variables and what it printed.

    The folders are made up. The images in "today/" and `x` are blurred, and so are `frames` from the
    21st on. `detectors` gathers those that the page fits or loads.
    """
    monkeypatch.chdir(tmp_path)
    x, y = scenes(340, seed=5)
    x[280:] = shifts.apply(x[280:], "blur")
    folders = "training", "reference", "held_out", "today"
    for folder, part in zip(folders, np.split(np.arange(340), [60, 220, 280])):
        write_folder(folder, x[part], y[part])
    given = {"cd": copy_of(scene_cd), "x": x[280:], "frames": list(x[260:300]), "detectors": []}
    initialise = ABNDrift.__init__

    def recording(detector, *arguments, **options):
        initialise(detector, *arguments, **options)
        given["detectors"].append(detector)

    monkeypatch.setattr(ABNDrift, "__init__", recording)

    def run(page, **models):
        variables = {**given, **models}
        exec("\n".join(code_of(page)), variables)
        return SimpleNamespace(**variables, printed=capsys.readouterr().out)

    return run


def test_every_page_with_code_is_tested_here():
    pages = [path.relative_to(ROOT) for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    with_code = {page.as_posix() for page in pages if code_of(page)}
    tested = re.findall(r'run_page\(\s*"(.+?\.md)"', Path(__file__).read_text())
    assert with_code == {*tested, *NEED_SERVERS}


def test_the_readme_finds_and_names_a_fault(run_page):
    page = run_page("README.md")
    assert page.printed.startswith("fault\n")
    assert "Cause: blur" in page.printed


def test_the_page_on_accepting_saves_a_detector_for_which_today_is_normal(run_page, scene_cd):
    run_page("docs/accepting.md")
    assert scene_cd.predict("today/")["data"]["status"] == "fault"
    assert load_detector("detector").predict("today/")["data"]["status"] == "normal"


def test_the_page_on_saving_loads_a_detector_with_the_same_verdict(run_page, scene_cd):
    page = run_page("docs/saving.md")
    assert page.cd.score("held_out/") == load_detector("detector").score("held_out/")
    assert page.cd.score("held_out/") == scene_cd.score("held_out/")


def test_the_page_on_explanations_names_the_cause_and_checks_the_accuracy(run_page):
    page = run_page("docs/explanations.md")
    assert page.printed.startswith("blur: softer")
    assert "Check the camera" in Path("report.html").read_text()
    # The page's labels are all 0, which is about a third of the predictions.
    assert page.checked.accuracy_interval[1] < 0.7


def test_the_page_on_readings_prints_each_with_its_usual_range(run_page):
    page = run_page("docs/readings.md")
    value, low = re.search(r"sharpness: (\S+) \(usually (\S+) to", page.printed).groups()
    assert float(value) < float(low)


def test_the_page_on_causes_prints_the_status_and_the_cause(run_page):
    assert run_page("docs/causes.md").printed.startswith("fault blur\nblur: softer")


def test_the_page_on_attention_gives_a_map_for_each_image_and_the_changed_part(run_page):
    page = run_page("docs/attention.md")
    assert page.maps.ndim == 3
    assert len(page.maps) == len(page.x)
    assert page.printed.split()[0] in ("object", "background", "both")


def test_the_page_on_inputs_reads_the_same_images_from_each_source(run_page):
    page = run_page("docs/inputs.md")
    assert [result["data"]["n_images"] for result in page.results] == [len(page.x)] * 3


def test_the_page_on_the_method_prints_the_p_value_of_each_family(run_page):
    p_values = dict(re.findall(r"(\w+): (\S+)", run_page("docs/method.md").printed))
    assert float(p_values["spectrum"]) < 0.05


def test_the_page_on_alibi_detect_finds_the_drift_before_and_after_the_move(run_page):
    clean = scenes(260, seed=6)[0]
    arrays = {"x_ref": clean[:230], "x": shifts.apply(clean[230:], "blur")}
    inputs = {name: np.float32(x / 255).transpose(0, 3, 1, 2) for name, x in arrays.items()}
    page = run_page("docs/alibi-detect.md", encoder=torch_classifier(16).eval(), **inputs)
    assert re.search(r"^1\n1\nblur: softer", page.printed, re.M)
    assert any(page.before)
    assert any(page.after)

    # What the page says of the two ways to pass the encoder.
    as_model, as_function = (cd.predict(page.x)["data"] for cd in (page.cd, page.as_before))
    assert as_function["is_drift"]
    assert "vectors" in as_function["families"]
    assert {"embedding", "layers", "attended"} <= set(as_model["families"])
    assert "distance_threshold" not in as_model
    assert page.cd.n_ref > page.as_before.n_ref


def test_the_page_on_content_finds_groups_and_sites(run_page, parts_cd):
    x = parts.parts(100, seed=1)[0]
    x[1:40:2], _ = parts.flawed(x[1:40:2], seed=0)
    page = run_page("docs/content.md", cd=parts_cd, x=x)
    assert page.printed.startswith("unfamiliar content")
    assert re.search(r"north +normal.*\nsouth +changed", page.printed)
    assert np.isin(page.to_teach, range(1, 40, 2)).mean() > 0.8


def test_the_recipes_hold_a_bad_lot_log_it_and_move_to_a_new_model(run_page, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    x, y, lot = parts.real_lots(11, seed=0)
    write_folder("checked", x[:400, ..., 0])
    table = {"path": [f"checked/{i}.png" for i in range(400)], "lot": lot[:400]}
    pd.DataFrame({**table, "label": np.array(parts.CLASSES)[y[:400]]}).to_csv("checked.csv")
    write_folder("lot", parts.other_make(40, seed=1)[..., 0])
    write_folder("next_lot", x[400:, ..., 0])

    models = {"model": parts.Sorter().eval(), "new_model": parts.Sorter().eval()}
    page = run_page("docs/recipes.md", transform=np.float32, **models)
    assert page.is_rejected.all()
    assert page.printed.startswith("Hold this lot. Drift in 40 images")
    logged = mlflow.MlflowClient().get_metric_history(page.run.info.run_id, "share/defect")
    assert [each.value for each in logged] == pytest.approx([1, y[400:].mean()], abs=0.05)
    assert np.trace(page.changes) == 40
    assert (
        load_detector("detector_2", allow_pickle=True).predict("lot")["data"]["harm_level"]
        == "harmful"
    )


def test_the_page_on_streams_reports_the_fault_and_then_accepts_it(run_page):
    page = run_page("docs/streams.md")
    first_alarm = re.match(r"fault .* since frame (\d+)", page.printed)
    assert int(first_alarm[1]) == pytest.approx(21, abs=5)
    assert "Cause: blur" in page.printed
    assert not load_detector("detector").predict_many(page.x)["data"]["is_drift"].any()


@pytest.mark.slow
def test_the_guides_four_fits_and_its_loaded_detector_find_the_fault(run_page):
    for part in small_resnet():
        part.save_pretrained("microsoft/resnet-50")
    page = run_page("docs/guide.md", classifier=torch_classifier())
    assert [cd.predict("today/")["data"]["status"] for cd in page.detectors] == ["fault"] * 5
    assert str(page.audit) in page.printed
    assert "Check the camera" in Path("report.html").read_text()
    assert page.cd.predict("today/")["data"]["p_val"] == page.result["p_val"]


@pytest.mark.slow
def test_each_recipe_for_a_model_gives_a_detector_of_its_task(run_page):
    page = run_page("docs/models.md", classifier=torch_classifier(), **models_for_recipes())
    others = ["detection", "detection", "segmentation", "regression", "multilabel"]
    expected = [*others, "embedding", "embedding", *["classification"] * 5]
    assert [cd._core.encoder.task for cd in page.detectors] == expected
    assert all(cd.predict("today/")["data"]["is_drift"] for cd in page.detectors)


def boxes_found(model, x):
    """Return the label and the centre of each object that a detection model finds in each image."""
    user_model = UserModel(model, {}, None)
    user_model.configure(x, None, None, None)
    return [
        sorted(zip(*np.round([each.label, each.x, each.y], 3)[:, each.amount > 0]))
        for each in user_model(x).detections
    ]


def test_the_recipe_for_yolo_gives_one_box_for_each_object():
    block = next(block for block in code_of("docs/models.md") if "class Boxes" in block)
    variables = {}
    exec(block.partition("to_input")[0], variables)
    x = blobs(20, 0).astype("f") / 255
    expected = boxes_found(Ending(as_boxes), x)
    assert sum(map(len, expected)) > 50
    assert boxes_found(variables["Boxes"](Yolo()), x) == expected


def test_figures_take_the_tables_that_a_benchmark_printed(capsys):
    runpy.run_path(str(ROOT / "examples/benchmarks/tables.py"))["table"]("A: %", ["n"], [[2]])
    written = runpy.run_path(str(ROOT / "docs" / "make_figures.py"))["written"]
    page = "<!-- table: A: % -->\n| old |\n\nText.\n<!-- table: B -->\n| kept |\n"
    expected = page.replace("| old |", "| n |\n| --- |\n| 2 |")
    assert written(page, capsys.readouterr().out) == (expected, ["B"])


def script(path, *arguments, cwd):
    """Run an example in a new process that lacks TensorFlow, and return what it printed."""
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
    assert "Cause: local obstruction" in printed
    assert (tmp_path / "report.html").exists()


def abridged(text):
    """Return the lines of some output without their numbers, which vary by processor."""
    return [re.sub(r"\w*\d[\w.,+-]*", "", line).strip() for line in text.splitlines()]


def output_of(page):
    return "".join(re.findall(r"```text\n(.*?)```", (ROOT / page).read_text(), re.S))


@pytest.mark.slow
def test_the_tutorial_for_a_model_prints_what_it_shows(run_page, tmp_path, monkeypatch):
    (tmp_path / "tutorial").mkdir()
    monkeypatch.chdir(tmp_path / "tutorial")
    script("washers.py", cwd=Path.cwd())
    page = run_page("docs/tutorial-model.md")
    shown = abridged(output_of("docs/tutorial-model.md"))
    verdicts = [line for line in shown if re.match(r"\w+day:|Status:|Cause:|Clean images", line)]
    assert len(verdicts) == 8
    assert set(verdicts) <= set(abridged(page.printed))
    assert min(page.wednesday.to_retrain(5)) >= 85
    assert load_detector("detector", allow_pickle=True).predict("tuesday")["data"]["is_drift"]


@pytest.mark.slow
def test_the_tutorial_for_cameras_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script("four_cameras.py", cwd=tmp_path)
    page = (ROOT / "docs/tutorial-camera.md").read_text()
    assert Path("cameras/watch.toml").read_text() in page
    for command in re.findall(
        r"^abn-drift ((?:watch|accept|acknowledge) .*cameras/.*)", page, re.M
    ):
        assert main(command.split()) == 0
    shown = abridged(output_of("docs/tutorial-camera.md"))
    results = {line for line in shown if "INFO" not in line and line != "..."}
    assert results <= set(abridged(capsys.readouterr().out))


@pytest.mark.slow
def test_the_camera_example(tmp_path):
    assert int(re.search(r"Alarm at frame (\d+)", script("camera.py", cwd=tmp_path))[1]) > 1000


@needs_data
@pytest.mark.slow
def test_the_ballscrew_example_shows_the_pits_spreading(tmp_path):
    with tarfile.open(DATA / "inspection.tar.gz") as tar:
        members = [member for member in tar if member.name.startswith("ballscrew/")]
        tar.extractall(tmp_path, members, filter="data")
    printed = script("ballscrew.py", "ballscrew", cwd=tmp_path)
    statuses = dict(re.findall(r"^scan(\d\d) +(\w+)", printed, re.M))
    assert {statuses[str(scan)] for scan in range(30, 36)} == {"normal"}
    assert "normal" not in {statuses[str(scan)] for scan in range(46, 69)}
    assert "Cause: unfamiliar content" in printed
    assert "What is new" in (tmp_path / "ballscrew.html").read_text()


@needs_data
@pytest.mark.slow
def test_the_paper_benchmark_at_its_smallest_and_resumed(tmp_path):
    pytest.importorskip("scipy", "1.14", reason="ClassifierDrift fails on so few images before it")
    options = "--data", DATA, "--out", tmp_path, "--quick", "--size", 30, "--datasets", "mnist"
    printed = script("benchmarks/paper.py", *options, cwd=tmp_path)
    assert "% detected by shift" in printed
    assert "SpotTheDiffDrift" in printed
    assert script("benchmarks/paper.py", *options, cwd=tmp_path) == printed
