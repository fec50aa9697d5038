import json

import numpy as np

from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.datasets.findings import Findings
from handtraj_plugin.datasets.inspection import find_missing, inspect_files


def test_a_grouped_video_is_its_parts_end_to_end(tmp_path):
    for folder in ("annotations", "video", "text"):
        (tmp_path / folder).mkdir()
    steps = [{"step_description": "Bake", "start_time": 4, "end_time": 5}]
    video = {"video_uid": "grp-z", "start_time": 0, "end_time": 5, "segments": steps}
    (tmp_path / "annotations" / "goalstep_valid.json").write_text(json.dumps({"videos": [video]}))
    np.save(tmp_path / "text" / "grp-z_0_5_0.npy", np.ones((2, 3)))
    np.save(tmp_path / "video" / "z.npy", [[0], [1], [2]])
    np.save(tmp_path / "video" / "a-1.npy", [[3], [4]])

    def checked():
        dataset, findings = NLQDataset(data_root=tmp_path, split="val", step_sec=1), Findings()
        find_missing(dataset, findings)
        inspect_files(dataset, findings, {})
        return dataset, findings

    assert "goalstep_video_groups.tsv" in min(checked()[1].remedies)
    (tmp_path / "annotations" / "goalstep_video_groups.tsv").write_text("university\tvideo_group\nu\t['z', 'a-1']\n")
    dataset, findings = checked()
    assert not findings.faults and dataset[0]["video"].ravel().tolist() == [0, 1, 2, 3, 4]
    np.save(tmp_path / "video" / "grp-z.npy", np.ones((5, 1)))  # as the official tool leaves it
    assert checked()[0][0]["video"].ravel().tolist() == [1] * 5
