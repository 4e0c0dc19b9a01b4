"""New content: its alarm, its cause, its groups and places, and which images to label."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support import assert_rate, parts, write_folder
from support.detectors import batches

from abn_drift import ABNDrift, shifts

X = parts.with_flaws(100, 15, seed=2)


@pytest.fixture(scope="module")
def explanation(parts_cd):
    return parts_cd.explain(X)


def test_a_few_flawed_parts_are_found_in_most_batches_and_called_unfamiliar(parts_cd):
    found = [parts_cd.explain(parts.with_flaws(50, 8, seed)) for seed in range(10, 30)]
    outcomes = [(each.status, each.cause_kind) for each in found]
    assert outcomes.count(("changed", "unfamiliar content")) >= 18


def test_healthy_batches_keep_the_promise_and_none_is_both_normal_and_harmful(parts_cd):
    results = [
        parts_cd.predict(x)["data"] for x in batches(parts_cd.signals(parts.parts(6000, 3)[0]), 20)
    ]
    assert_rate([each["is_drift"] for each in results])
    assert all(each["is_drift"] for each in results if each["harm_level"] == "harmful")


@pytest.mark.parametrize("kind", ["blur", "noise"])
def test_a_fault_that_makes_images_novel_is_still_named(parts_cd, kind):
    faulty = parts_cd.explain(shifts.apply(parts.parts(100, 4)[0], kind, "large", share=0.2))
    assert (faulty.status, faulty.cause_kind) == ("fault", kind)
    assert not faulty.shows_new_content


def test_the_ranking_and_the_instance_score_put_them_first(parts_cd, explanation):
    scores = parts_cd.predict(X, return_instance_score=True)["data"]["instance_score"]
    assert np.mean(explanation.ranking[:15] < 15) > 0.9
    assert np.argsort(-scores, kind="stable").tolist() == explanation.ranking.tolist()


def test_their_share_is_read(explanation):
    assert explanation.readings["unfamiliar_share"] == pytest.approx(0.17, abs=0.05)
    assert explanation.usual["unfamiliar_share"][1] < 0.1
    assert explanation.share_affected == pytest.approx(0.15, abs=0.04)


def test_the_flaw_is_marked_in_each_picture(explanation):
    _, places = parts.flawed(X[:15], seed=2)
    marked = [each.place for each in explanation.worst]
    assert np.abs(marked - places[explanation.ranking[: len(marked)]]).max() < 0.2


def test_the_interval_allows_for_every_unfamiliar_image_being_wrong(parts_cd, explanation):
    assert explanation.accuracy_interval[0] < 0.85 * parts_cd.accuracy
    assert explanation.harm_level != "harmless"


def test_two_kinds_of_new_part_share_no_group(parts_cd):
    x, _ = parts.parts(100, seed=5, defective=0)
    x[:20, 10:14, 10:14] = 255
    x[20:30, 10:14, 10:14] = 0
    groups = [np.array(each.indices) for each in parts_cd.explain(x).clusters]
    assert (np.diff([len(each) for each in groups]) <= 0).all()
    assert set(np.concatenate(groups)) >= set(range(30))
    assert not any((each < 20).any() and np.isin(each, range(20, 30)).any() for each in groups)


def test_a_group_names_its_look_alikes_in_the_reference(parts_cd):
    index = parts_cd._core.reference.rows["index"][7]
    x = parts.parts(600, seed=0)[0][[index]]
    x[:, 10:13, 10:13] = 0
    (group,) = parts_cd.explain(x).clusters
    assert index in group.nearest


def test_the_images_to_retrain_on_are_new_and_no_copies(parts_cd):
    x = np.concatenate([X, X[:15]])
    picks = np.array(parts_cd.explain(x).to_retrain(10))
    assert (picks % 100 < 15).all()
    assert len(set(picks % 100)) == 10


def test_all_images_are_picked_if_more_are_asked_for(explanation):
    assert sorted(explanation.to_retrain(500)) == list(range(100))
    with pytest.raises(ValueError, match="whole number"):
        explanation.to_retrain(0)


def test_the_frame_has_a_row_for_each_image(parts_cd):
    times = pd.date_range("2024-05-17", periods=100, freq="min")
    found = parts_cd.explain(X, groups=np.arange(100) // 2, times=times)
    frame = found.to_frame()
    assert (
        " ".join(frame)
        == "name time group predicted confidence novelty novelty_p_val fault_score cluster"
    )
    assert (frame["time"] == times).all()
    assert frame["group"].tolist()[:4] == [0, 0, 1, 1]
    assert (frame["predicted"] == np.array(parts.CLASSES)[parts.parts(100, 2)[1]]).mean() > 0.95
    assert frame["novelty_p_val"][:15].max() < 0.03 < frame["novelty_p_val"][15:].median()
    assert abs(frame["fault_score"][15:].median()) < 0.3
    assert set(frame.index[frame["cluster"] == 0]) == set(found.clusters[0].indices)


def test_the_frame_names_files_and_the_subfolders_that_are_groups(tmp_path):
    write_folder(tmp_path / "reference", parts.parts(200, seed=0)[0][..., 0], np.arange(200))
    cd = ABNDrift(tmp_path / "reference", "pytorch", subfolders="groups", verbose=0)
    frame = cd.explain(
        write_folder(tmp_path / "new", X[:4, ..., 0], ["a", "a", "b", "b"])
    ).to_frame()
    assert frame["group"].tolist() == ["a", "a", "b", "b"]
    assert frame["name"][3].endswith("3.png")


def test_the_report_leads_with_the_groups_and_shows_no_means(explanation, tmp_path):
    explanation.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.search("<h2>(.*?)</h2>", page)[1] == "What is new"
    assert f"Group 1: {len(explanation.clusters[0].indices)} images" in page
    assert "the average of" not in page
    assert explanation.plot().subfigs[0].get_suptitle().startswith("Group 1")


def test_without_images_the_report_holds_none_of_them(parts_cd, explanation, tmp_path):
    explanation.to_html(tmp_path / "report.html", images=False)
    assert "An image of this group" not in (tmp_path / "report.html").read_text()


def test_a_report_from_signals_has_no_empty_picture(parts_cd, tmp_path):
    blurred = parts_cd.explain(parts_cd.signals(shifts.apply(X, "blur", "large")))
    blurred.to_html(tmp_path / "report.html")
    assert re.findall(r'alt="(Normal|Now)"', (tmp_path / "report.html").read_text()) == ["Normal"]


def test_the_groups_are_in_the_summary_and_in_json(explanation):
    assert "Unfamiliar images: " in str(explanation)
    as_json = json.loads(json.dumps(explanation.to_dict()))
    assert as_json["clusters"][0]["indices"] == explanation.clusters[0].indices
