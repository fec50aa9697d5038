import pytest

from handtraj_plugin.fileio.annotations import read_labels


def test_a_model_without_probabilities_segments_stored_features_without_an_encoder(
    handtraj, checkpoint, data_root, tmp_path
):
    steps = next((data_root / "annotations").glob("*val*"))
    options = ["--data-root", data_root, "--checkpoint", checkpoint, "--steps", steps, "--out", tmp_path / "found.csv"]
    status, out, _ = handtraj("segment", *options)
    labels = read_labels(tmp_path / "found.csv")
    assert status == 0 and len({label.video for label in labels}) == len(out.splitlines()) - 1 == 3
    assert any(label.span_sec for label in labels)
    assert handtraj("segment", *options, "--bias", "-50")[0] == 0
    assert not any(label.span_sec for label in read_labels(tmp_path / "found.csv"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "a.csv"], "give videos or folders"),
        (["v.mp4", "--out", "a.json"], "must end in .csv, in .eaf"),
        (["v.mp4", "--out", "a.csv", "--summary", "a.xlsx"], "must end in .csv"),
        (["v.mp4", "--out", "a.csv", "--summary", "./a.csv"], "name two files"),
        (["v.mp4", "--out", "steps.csv"], "would be lost"),
    ],
)
def test_what_would_fail_at_the_end_is_refused_at_once(handtraj, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.csv").write_text("stir\n")
    status, _, log = handtraj("segment", *options, "--steps", "steps.csv")
    assert status == 1 and message in log
