"""Own labels give no clip's length, so the rows are checked against the video."""

import numpy as np
import pytest

from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore

pytest_plugins = ["tests.media"]


@pytest.mark.parametrize(("rows", "is_refused"), [(3, True), (20, False), (19, False), (40, True)])
def test_rows_must_cover_the_video(handtraj, tmp_path, colour_video, colours, rows, is_refused):
    colour_video(tmp_path / "root/clips/a.mp4", "rrgbb")
    (tmp_path / "root/labels.csv").write_text("video,query,start,end\na.mp4,red,0,1\n")
    store = FeatureStore(tmp_path / "root/video")
    store.write_meta(FeatureMeta("colours", 0.5))
    store.write("a", np.ones((rows, 3), np.float32))
    assert handtraj("extract", "text", "--data-root", tmp_path / "root", *colours)[0] == 0
    status, out, err = handtraj("check", "small/match", "--data-root", tmp_path / "root")
    assert (status == 1) == is_refused == ("but its video lasts 10.0 s" in out + err), out + err
