import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.gaze import read_gaze

HEADER = "component_timestamp_s,canonical_timestamp_s,confidence,norm_pos_x,norm_pos_y\n"
CLEAN = HEADER + "0,12.5,0.75,0.25,0.5\n0,11.125,1.0,0.5,0.125\n0,13,0.5,,\n0,14,0.5,NaN,0.5\n0,12.5,0.25,0.9,0.9\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("gaze") / "gaze.csv"

    def read(content):
        path.write_bytes(content.encode())
        return read_gaze(path)

    return read


@pytest.mark.parametrize(
    "content", [CLEAN, "\ufeffGaze export\r\n\r\n" + CLEAN.upper().replace(",", ";").replace(".", ",")]
)
def test_rows_are_sorted_and_gaps_have_no_confidence(read, content):
    times, values = read(content)
    assert times.tolist() == [11.125, 12.5, 13, 14]
    assert values.tolist() == [[0.5, 0.125, 1], [0.25, 0.5, 0.75], [0, 0, 0], [0, 0, 0]]


@given(st.lists(st.tuples(st.floats(0, 5000), *[st.floats(0.001, 1)] * 3), max_size=8, unique_by=lambda row: row[0]))
def test_any_recording_reads_back(read, rows):
    times, values = read(HEADER + "".join(f"0,{t},{confidence},{x},{y}\n" for t, x, y, confidence in rows))
    np.testing.assert_allclose(np.column_stack([times, values]), np.reshape(sorted(rows), (-1, 4)), rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,x,y\n1,2,3", "no header row with the columns canonical_timestamp_s"),
        (HEADER + "0,1,1,0.5,0.5\n0,2,1,left,0.5", "line 3: norm_pos_x must be"),
        (HEADER + "0,1,1,640,360", "pixels"),
        (HEADER + "0,1,1,1e99,0", "too large"),
        (HEADER + "0,1700000000,1,0.5,0.5", "line 2: .*limit"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=rf"gaze\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER + "0,120000,1,0.5,0.5", "milliseconds"),
        ("gaze_timestamp,world_index,confidence,norm_pos_x,norm_pos_y\n5012.3,0,1,0.5,0.5", "Pupil Core.*Subtract"),
        ("section id,timestamp [ns],gaze x [px],gaze y [px]\ns,1700000000000000000,800,600", "Neon.*divide by 1e9"),
    ],
)
def test_other_clocks_get_told_what_is_needed(read, content, message):
    with pytest.raises(InputError, match=rf"gaze\.csv: .*{message}.*"):
        read(content)
