"""The demo's whole run is in plugin/test_installed.py."""

import numpy as np
import pytest

from handtraj_plugin.apis.check import check
from handtraj_plugin.datasets.generated import generate


def test_hands_are_detected_about_41_percent_of_the_time(tmp_path):
    generate(tmp_path, train_clips=30, val_clips=1)
    findings = check("small/handtraj", tmp_path)
    assert findings.faults == findings.notes == []
    assert float(findings.summaries[0].split("detected in ")[1].split("%")[0]) == pytest.approx(41, abs=4)
    assert np.load(tmp_path / "hands/generated-val-000.npz")["detector"] == "generated"


def test_the_demo_leaves_other_peoples_files_alone(handtraj, own_root):
    status, _, log = handtraj("demo", "--work-dir", own_root.parent)
    assert status == 1 and "is not from a demo" in log and (own_root / "annotations/nlq_val.json").exists()
