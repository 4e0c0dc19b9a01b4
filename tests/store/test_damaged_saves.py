"""A save that is torn, mixed, mistyped or too new is refused, and the error says why."""

import os
import re
import shutil

import pytest
from alibi_detect import saving as host
from support import FIXTURES, digits
from support.saves import edit_config

from abn_drift import load_detector, save_detector
from abn_drift.store.schema import FORMAT

X = digits("reference")[0][:200]
NEW = digits("new")[0]


either_loader = pytest.mark.parametrize(
    "load", [load_detector, host.load_detector], ids=["ours", "host"]
)


@pytest.fixture
def saved(cd, tmp_path):
    save_detector(cd, tmp_path)
    return tmp_path


@either_loader
def test_a_mixed_save_is_refused(saved, load):
    shutil.copy(FIXTURES / "format-2" / "built-in" / "x_ref.npy", saved)
    with pytest.raises(ValueError, match="torn or mixed"):
        load(saved)


@either_loader
def test_one_wrong_bit_is_refused(saved, load):
    data = bytearray((saved / "c_ref.npy").read_bytes())
    data[-9] ^= 1
    (saved / "c_ref.npy").write_bytes(data)
    with pytest.raises(ValueError, match="torn or mixed"):
        load(saved)


@either_loader
def test_a_file_that_was_cut_short_is_refused(saved, load):
    os.truncate(saved / "c_ref.npy", 5000)
    with pytest.raises(ValueError):
        load(saved)


@either_loader
def test_a_later_format_is_refused(saved, load):
    edit_config(saved, f"format = {FORMAT}", f"format = {FORMAT + 1}")
    with pytest.raises(ValueError, match="Upgrade"):
        load(saved)


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("p_val = ", "p_value = 0.01\np_val = ", "p_value"),
        ("min_distance", "min_distanse", "min_distanse"),
        ("p_val = 0.05", "p_val = 0,05", "config.toml.*p_val = 0,05"),
        ("p_val = 0.05", 'p_val = "low"', "p_val"),
        ('"pytorch"', '"pytroch"', "framework"),
        ('"ABNDrift"', '"ABNDirft"', "ABNDirft"),
        ("x_ref.npy", "x_reff.npy", "x_reff"),
        ('update_x_ref = "None"', "update_x_ref = {lats = 100}", "lats"),
    ],
)
def test_a_typo_in_the_config_is_named(saved, old, new, named):
    with pytest.raises(ValueError, match=f"(?s){named}"):
        load_detector(edit_config(saved, old, new))


def test_alibi_detects_loader_names_an_unknown_key_too(saved):
    with pytest.raises(ValueError, match="p_value"):
        host.load_detector(edit_config(saved, "p_val = ", "p_value = 0.01\np_val = "))


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_quoted_number_is_an_error_about_its_quotes(cd, tmp_path, is_saved):
    if is_saved:
        save_detector(cd, tmp_path)
        text = re.sub(r"verbose = \d", 'verbose = "0"', (tmp_path / "config.toml").read_text())
    else:
        text = 'name = "ABNDrift"\nx_ref = "x.npy"\nverbose = "0"\n'
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ValueError, match="quotes") as raised:
        load_detector(tmp_path)
    assert "pickle" not in str(raised.value)
