"""The registry of families, and what a family does with its column."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from abn_drift.calibration.weights import DEFAULT_WEIGHTS
from abn_drift.signals import families
from abn_drift.signals.families import FAMILIES, PAPER, SPECTRUM, VECTORS, resolve
from abn_drift.signals.family import VERSIONS, Family
from abn_drift.table import Table

OF_A_CLASSIFIER = {"pixels", "attention", "scores", "map", "classification"}


def names(found):
    return [family.name for family in found]


def test_every_family_that_can_be_tested_has_a_share_of_the_false_alarm_rate():
    assert {*names(resolve("all")), "view", "patches", "moves", "standout"} == set(DEFAULT_WEIGHTS)


def test_all_means_all_that_the_views_and_the_network_offer():
    expected = ["novelty", "spectrum", "tone", "layout", "marks", "outliers", "faults", "picture"]
    assert names(resolve("all", {"pixels"})) == expected


def test_paper_means_its_three_families():
    assert resolve("paper", OF_A_CLASSIFIER) == PAPER


def test_named_families_come_once_and_in_the_registrys_order():
    assert names(resolve(["tone", "spectrum", "tone"])) == ["spectrum", "tone"]


def test_a_functions_vectors_are_always_tested():
    assert resolve("spectrum", {"pixels", "vectors"}) == [SPECTRUM, VECTORS]


@pytest.mark.parametrize("signals", ["sharpness", [], ["phases"], "paper", ["detail"]])
def test_families_that_are_unknown_or_not_offered_are_refused(signals):
    with pytest.raises(ValueError, match=r"a list from \['novelty', "):
        resolve(signals, {"pixels"})


def test_an_encoder_computes_the_untested_families_and_leaves_the_scores_to_the_scaler():
    expected = ["spectrum", "tone", "layout", "marks", "texture", "levels", "phases"]
    assert set(names(families.measurable({"pixels"}))) == {*expected, "novelty", "standout"}


@pytest.mark.parametrize(
    "signals, expected", [("paper", False), (["perception", "classes"], False), ("tone", True)]
)
def test_only_families_beyond_the_networks_answers_need_fitting(signals, expected):
    assert families.needs_fitting(resolve(signals)) is expected


def test_values_are_split_into_their_named_parts():
    family = Family("made up", "pixels", parts=lambda _: {"one": (), "grid": (2, 2), "rest": (-1,)})
    parts = family.named(np.arange(7)[None], (8, 8, 1))
    expected = {"one": [0], "grid": [[[1, 2], [3, 4]]], "rest": [[5, 6]]}
    assert {name: part.tolist() for name, part in parts.items()} == expected


def test_the_tests_read_the_transformed_column_with_one_row_for_each_image():
    family = Family("made up", "pixels", column="grids", transform=np.negative)
    assert family.tested(Table({"grids": np.ones((1, 2, 2))})).tolist() == [[-1] * 4]


@pytest.fixture
def new_version():
    family = families.register(replace(SPECTRUM, version=SPECTRUM.version + 1))
    yield family
    del VERSIONS[family.name, family.version]
    FAMILIES[family.name] = SPECTRUM


def test_new_fits_get_the_latest_version(new_version):
    assert resolve("spectrum")[0] is new_version


def test_a_pickled_family_keeps_its_version(new_version):
    assert pickle.loads(pickle.dumps(SPECTRUM)) is SPECTRUM
    assert pickle.loads(pickle.dumps(new_version)) is new_version
