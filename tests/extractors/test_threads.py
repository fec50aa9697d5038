import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from handtraj_plugin.extractors.encoders import FrozenEncoder
from handtraj_plugin.extractors.steps import encode_steps
from handtraj_plugin.extractors.threads import device_turn

STEPS = [(number, [np.full((2, 2, 3), number, np.uint8)]) for number in range(6)]


def test_each_core_takes_frames_of_its_own_and_other_threads_keep_all_cores():
    together, usual = threading.Barrier(3, timeout=60), torch.get_num_threads()

    class Encoder(FrozenEncoder):
        runs_on_each_core = True

        def encode_frames(self, frames):
            together.wait()
            return np.array([[frame.max(), torch.get_num_threads()] for frame in frames])

    torch.set_num_threads(3)
    try:
        rows = [(number, *row) for number, row in encode_steps(Encoder(""), "exact", STEPS)]
        with ThreadPoolExecutor(1) as later:
            assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(usual)
    assert rows == [(number, number, 1) for number in range(6)]


def test_no_other_thread_gets_an_accelerator_while_frames_are_encoded():
    def is_free():
        if is_taken := device_turn("mps").acquire(blocking=False):
            device_turn("mps").release()
        return is_taken

    class Encoder(FrozenEncoder):
        device = "mps"

        def encode_frames(self, frames):
            return np.full((len(frames), 1), other.submit(is_free).result())

    with ThreadPoolExecutor(1) as other:
        assert [row[0] for _, row in encode_steps(Encoder(""), "exact", STEPS)] == [False] * 6
        assert other.submit(is_free).result()
