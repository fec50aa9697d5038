import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.evaluation.agreement import agreement
from handtraj_plugin.fileio.annotations import write_labels
from handtraj_plugin.fileio.summary import summarise, summary_csv


def rows(seconds, video="v"):
    """A letter for each second, and a dot where nothing happens."""
    found = [(video, step, (start, start + 1)) for start, step in enumerate(seconds) if step != "."]
    return found or [(video, "a", None)]


def test_the_scores_of_a_worked_example():
    found = [("v", "a", (0, 1)), ("v", "b", (1, 2)), ("v", "a", (2, 4)), ("v", "B.", (6, 10))]
    true = [("v", "a", (0, 4)), ("v", "b", (5, 7)), ("v", "c", (8, 10))]
    result = agreement(found, true)
    assert result["agreement"] == 50 and result["kappa"] == pytest.approx((0.5 - 0.26) / (1 - 0.26))
    assert [result[f"F1@{overlap}"] for overlap in (10, 25, 50)] == pytest.approx([400 / 7, 200 / 7, 200 / 7])
    assert result["edit"] == 50
    assert result["steps"]["a"] == dict(
        count_a=2,
        count_b=1,
        count_error=1,
        total_sec_a=3,
        total_sec_b=4,
        duration_error_sec=1,
        videos_only_a=0,
        videos_only_b=0,
    )
    assert list(result["steps"]) == ["a", "b", "c"] and result["steps"]["c"]["videos_only_b"] == 1


def test_a_later_label_covers_an_earlier_one_and_a_duration_adds_empty_time():
    assert agreement([("v", "b", (1, 2)), ("v", "a", (0, 3))], rows("aba"))["edit"] == 100
    assert agreement(rows("a"), rows("b"), {"v": 4})["agreement"] == 75


def test_what_is_undefined_is_none():
    assert agreement(rows("aa"), rows("aa"))["kappa"] is None
    nothing = agreement(rows("."), rows("."))
    assert (nothing["agreement"], nothing["F1@25"], nothing["edit"]) == (None, None, 100)


@given(st.text("abc", min_size=1, max_size=7), st.text("abc", min_size=1, max_size=7))
def test_the_edit_score_is_levenshteins(a, b):
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b[1:]) + (a[0] != b[0]), distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    score = agreement(rows(".".join(a)), rows(".".join(b)))["edit"]
    assert score == pytest.approx(100 - 100 * distance(a, b) / max(len(a), len(b)))


def test_the_command_compares_the_videos_that_both_files_have(handtraj, tmp_path):
    a, b, other = (tmp_path / f"{name}.csv" for name in ("a", "b", "other"))
    write_labels(a, rows("aab", "day/one.mp4") + rows("a", "two.mp4"))
    write_labels(b, rows("aaab", "one"))
    write_labels(other, rows("a", "three"))
    status, out, log = handtraj("agree", a, b, "--json")
    assert (status, json.loads(out)["agreement"], json.loads(out)["left_out_a"]) == (0, 50, ["two"]) and "two" in log
    assert handtraj("agree", b, b)[1].splitlines()[1].split() == ["1", "100.0", "1.000", *["100.0"] * 4]
    assert "no video in common" in handtraj("agree", a, other)[2]
    other.write_text("video,query\none,a\n")
    assert "other.csv: has no start and end" in handtraj("agree", a, other)[2]


def test_the_summary_has_every_step_of_every_video():
    labels = [("v", "Stir", (5, 8)), ("v", "stir", (1.125, 6)), ("w", "=pour", None)]
    assert summarise(labels, ["wait"])[:3] == [
        ("v", "wait", 0, 0, None),
        ("v", "Stir", 2, 6.875, 1.125),
        ("v", "=pour", 0, 0, None),
    ]
    assert summary_csv(labels).splitlines()[:3] == [
        "video,step,count,total_sec,first_sec",
        "v,Stir,2,6.8750,1.1250",
        "v,'=pour,0,0.0,",
    ]
