import json

import numpy as np
import pytest
from support import digits, python, write_folder
from support.commands import run

from abn_drift import load_detector, save_detector, shifts
from abn_drift.cli import main

NEW = digits("new")[0][:60]


@pytest.fixture(scope="module")
def saved(cd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    save_detector(cd, folder)
    return folder


def test_fit_then_check(tmp_path):
    write_folder(tmp_path / "reference", *digits("reference"))
    fitted = run("fit", tmp_path / "reference", "--out", tmp_path / "detector", "--epochs", 2)
    assert (
        fitted.returncode == 0 and fitted.stdout.startswith("Saved") and "Training" in fitted.stderr
    )
    assert load_detector(tmp_path / "detector").accuracy is not None
    write_folder(tmp_path / "new", shifts.apply(NEW, "blur"))
    checked = run(
        "check",
        tmp_path / "detector",
        tmp_path / "new",
        "--json",
        "--html",
        tmp_path / "report.html",
    )
    assert checked.returncode == 1 and json.loads(checked.stdout)["cause_kind"] == "blur"
    assert "Drift in 60 images" in (tmp_path / "report.html").read_text()
    for line in (fitted.stderr + checked.stderr).splitlines():
        assert not line.strip() or line.startswith(
            ("Training", "Reading", "Fitting", "Reference", "Held-out")
        ), line


def test_clean_arrays_and_audit(saved, tmp_path, capsys):
    np.savez(tmp_path / "new.npz", x=NEW)
    assert main(["check", str(saved), str(tmp_path / "new.npz")]) == 0
    assert capsys.readouterr().out.startswith("No drift")
    assert main(["audit", str(saved), str(tmp_path / "new.npz"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trustworthy"]


def test_mistakes_exit_2_with_no_traceback(saved, tmp_path, capsys):
    np.save(tmp_path / "nan.npy", NEW * np.nan)
    (tmp_path / "broken.npy").write_text("text")
    for arguments, message in [
        (["check", saved, tmp_path / "nan.npy"], "NaN"),
        (["check", saved, tmp_path / "broken.npy"], "broken.npy"),
        (["check", tmp_path, tmp_path / "nan.npy"], "saved abn-drift detector"),
        (["fit", tmp_path / "nan.npy", "--out", tmp_path], "holds something else"),
    ]:
        assert main(list(map(str, arguments))) == 2
        printed = capsys.readouterr()
        assert not printed.out and message in printed.err and "Traceback" not in printed.err
    assert run("check", saved, tmp_path / "absent").returncode == 2


def test_check_needs_only_the_framework_of_a_plain_save(saved, tmp_path):
    np.save(tmp_path / "new.npy", NEW // 2)
    code = "from abn_drift.cli import main; print(main(sys.argv[1:]))"
    absent = ["alibi_detect", "tensorflow", "sklearn", "pandas", "matplotlib"]
    assert python(code, "check", saved, tmp_path / "new.npy", without=absent).endswith("\n1\n")


def test_help_imports_nothing_heavy():
    code = "from abn_drift.cli import main; main(['--help'])"
    assert "audit" in python(code, without=["numpy", "alibi_detect"])
