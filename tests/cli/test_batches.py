"""`abn-drift fit`, `check` and `audit`."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from support import digits, python, write_folder
from support.commands import invoke, run

from abn_drift import load_detector, save_detector, shifts

NEW = digits("new")[0][:60]
PROGRESS = ("Training", "Reading", "Fitting", "Reference", "Held-out")


@pytest.fixture(scope="module")
def saved(cd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    save_detector(cd, folder)
    return folder


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """A folder of clean images as an archive, and of two files that cannot be tested."""
    folder = tmp_path_factory.mktemp("arrays")
    np.savez(folder / "clean.npz", x=NEW)
    np.save(folder / "nan.npy", NEW * np.nan)
    (folder / "broken.npy").write_text("text")
    return folder


@pytest.fixture(
    scope="module",
    params=["in this process", pytest.param("in new processes", marks=pytest.mark.slow)],
)
def fit_and_check(request, tmp_path_factory):
    """`fit` on folders of digits, and `check` on blurred ones. New processes show what imports print."""
    root = tmp_path_factory.mktemp("fit_and_check")
    write_folder(root / "reference", *digits("reference"))
    write_folder(root / "new", shifts.apply(NEW, "blur"))
    fit = "fit", root / "reference", "--out", root / "detector", "--epochs", 2
    check = "check", root / "detector", root / "new", "--json", "--html", root / "report.html"
    if request.param == "in new processes":
        return SimpleNamespace(root=root, fit=run(*fit), check=run(*check))
    fitted = invoke(*fit, "--backend", "pytorch")
    return SimpleNamespace(root=root, fit=fitted, check=invoke(*check, status=1))


def test_fit_saves_a_detector_of_the_subfolders_classes(fit_and_check):
    assert fit_and_check.fit.returncode == 0
    assert fit_and_check.fit.stdout.startswith("Saved")
    assert load_detector(fit_and_check.root / "detector").accuracy is not None


def test_check_exits_1_on_drift_and_names_the_cause(fit_and_check):
    assert fit_and_check.check.returncode == 1
    assert json.loads(fit_and_check.check.stdout)["cause_kind"] == "blur"


def test_check_writes_a_report(fit_and_check):
    assert "Drift in 60 images" in (fit_and_check.root / "report.html").read_text()


def test_standard_error_holds_only_progress(fit_and_check):
    assert "Training" in fit_and_check.fit.stderr
    lines = (fit_and_check.fit.stderr + fit_and_check.check.stderr).splitlines()
    assert [line for line in lines if line.strip() and not line.startswith(PROGRESS)] == []


def test_check_exits_0_on_clean_images(saved, arrays):
    assert invoke("check", saved, arrays / "clean.npz").stdout.startswith("No drift")


def test_audit_trusts_a_sound_detector(saved, arrays):
    assert json.loads(invoke("audit", saved, arrays / "clean.npz", "--json").stdout)["trustworthy"]


@pytest.mark.parametrize(
    "command, message",
    [
        ("check {saved} {arrays}/nan.npy", "NaN"),
        ("check {saved} {arrays}/broken.npy", "broken.npy"),
        ("check {saved} {arrays}/absent", "does not exist"),
        ("check {arrays} {arrays}/nan.npy", "saved abn-drift detector"),
        ("fit {arrays}/nan.npy --out {arrays}", "holds something else"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback(command, message, saved, arrays):
    arguments = [word.format(saved=saved, arrays=arrays) for word in command.split()]
    done = invoke(*arguments, status=2)
    assert done.stdout == ""
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_installed_command_exits_2_on_a_mistake(tmp_path):
    assert run("check", tmp_path, tmp_path / "absent").returncode == 2


@pytest.mark.slow
def test_check_needs_only_the_framework_of_a_plain_save(saved, tmp_path):
    np.save(tmp_path / "new.npy", NEW // 2)
    code = "from abn_drift.cli import main; print(main(sys.argv[1:]))"
    absent = ["alibi_detect", "tensorflow", "sklearn", "pandas", "matplotlib"]
    assert python(code, "check", saved, tmp_path / "new.npy", without=absent).endswith("\n1\n")


def test_help_imports_nothing_heavy():
    code = "from abn_drift.cli import main; main(['--help'])"
    assert "audit" in python(code, without=["numpy", "alibi_detect"])
