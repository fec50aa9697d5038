"""How fast a dataset feeds Ego4D-sized clips from a compressed LMDB, beside ``np.load`` in the same run.

The features are generated. Times are the processor's, on one thread, with the files in the system's page cache.
"""

import argparse
import io
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lmdb
import numpy as np

from handtraj_plugin.datasets import NLQDataset

SHAPE = (898, 2304)


def write_root(root: Path, clips: int) -> None:
    for part in ("annotations", "text"):
        (root / part).mkdir()
    rng, lines = np.random.default_rng(0), []
    with lmdb.open(str(root / "video"), map_size=clips * 2**24) as env, env.begin(write=True) as transaction:
        for clip in map(str, range(clips)):
            np.savez_compressed(content := io.BytesIO(), features=rng.standard_normal(SHAPE, np.float32))
            transaction.put(clip.encode(), content.getvalue())
            np.save(root / f"text/{clip}_0.npy", np.ones((8, 512), np.float32))
            lines.append(dict(query="Where?", query_id=f"{clip}_0", video_id=clip, duration=480, timestamps=[[1, 5]]))
    (root / "annotations/ego4d_nlq_train_v2.jsonl").write_text("\n".join(map(json.dumps, lines)))


def milliseconds(read: Callable[[int], object], clips: int) -> float:
    start = time.process_time()
    for index in range(clips):
        read(index)
    return (time.process_time() - start) / clips * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=12)
    clips = parser.parse_args().clips
    with tempfile.TemporaryDirectory() as root:
        os.environ["HANDTRAJ_CACHE"] = str(Path(root, "cache"))
        write_root(Path(root), clips)
        with lmdb.open(str(Path(root, "video")), readonly=True, lock=False) as env, env.begin() as transaction:
            plain = milliseconds(lambda i: np.load(io.BytesIO(transaction.get(b"%d" % i) or b""))["features"], clips)
        print(f"{'np.load':<22}{plain:6.1f} ms a clip")
        for name, unpack in ("dataset.unpack=False", False), ("first epoch", True), ("later epochs", True):
            dataset = NLQDataset(data_root=root, split="train", memory_mb=0, unpack=unpack)
            taken = milliseconds(dataset.__getitem__, clips)
            print(f"{name:<22}{taken:6.1f} ms a clip, {plain / taken:4.1f} times as fast")


if __name__ == "__main__":
    main()
