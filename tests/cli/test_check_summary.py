import numpy as np

from handtraj_plugin.datasets.findings import summed_up


def test_check_shows_a_few_problems_of_each_kind_and_counts_the_rest(handtraj, own_root):
    for path in (own_root / "text").glob("*.npz"):
        np.savez(path, np.full((2, 8), np.nan))
    (own_root / "video/generated-val-001.npz").write_text("cut")
    status, out, _ = handtraj("check", "small/handtraj", "--data-root", own_root)
    assert status == 1 and out.count("holds NaN") == 3 and "and 32 more like those" in out
    assert "generated-val-001.npz: cannot be read" in out and out.endswith("Faults: 36\n")
    assert handtraj("check", "small/handtraj", "--data-root", own_root, "--all")[1].count("holds NaN") == 35


def test_a_kind_is_one_cause_in_one_folder():
    def five(form):
        return [form.format(name) for name in ("a1", "b2", "c3", "d4", "e5")]

    kinds = [
        five("/r/text[{}]: has a width of 3"),
        five("/r/video[{}]: has a width of 3"),
        five("/r/video/{0}.npz: is stale: /v/{0}.mp4 has changed"),
        five("/r/val.csv: the answer to 'the cook's {} pan' is empty"),
    ]
    lines = summed_up(problem for problems in zip(*kinds, strict=True) for problem in problems)
    assert [lines[start : start + 3] for start in range(0, len(lines), 4)] == [kind[:3] for kind in kinds]
