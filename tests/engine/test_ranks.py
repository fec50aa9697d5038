import os
import socket
import subprocess
import sys
from pathlib import Path

import torch

from handtraj_plugin import config_path
from handtraj_plugin.checkpoints.reading import read_checkpoint

NOTING = """
import os
from unittest import mock
from mmengine.hooks import Hook
from handtraj_plugin.registry import HOOKS, TASK_UTILS

@HOOKS.register_module()
class NoObjectsInAStep(Hook):
    # On a GPU, the host waits to read each one's size.
    patch = mock.patch("torch.distributed.distributed_c10d._object_to_tensor", side_effect=AssertionError)

    def before_train_iter(self, *_, **__):
        self.patch.start()

    def after_train_iter(self, *_, **__):
        self.patch.stop()

@TASK_UTILS.register_module()
class Noting:
    def __call__(self, prediction, search):
        with open(f"{__file__}.{os.environ['RANK']}", "a") as file:
            print(prediction.uid, file=file)
        return prediction
"""


def test_match_keeps_what_every_process_saw_and_each_answers_its_own_share(data_root, tmp_path):
    """In one epoch, each of two processes sees two of the four clips, and so half of the 20 answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = ["model.backbone.width=8", "train_cfg.max_epochs=1", "train_dataloader.batch_sampler.min_batches=1"]
    (tmp_path / "noting.py").write_text(NOTING)
    (config := tmp_path / "own.py").write_text(
        f"_base_ = [{config_path('small/match')!r}]\ncustom_imports = dict(imports=['noting'])"
        "\ncustom_hooks = [dict(type='NoObjectsInAStep')]"
    )
    options.append("post_processors=[Noting]")
    command = [Path(__file__).parents[2] / "tools/dist_train.sh", config, "2", "--data-root", data_root]
    command += ["--work-dir", tmp_path, "--device", "cpu", "--cfg-options", *options, "dataset.pipeline=[]"]
    environment = dict(PYTHON=sys.executable, PORT=port, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    subprocess.run(command, env=os.environ | environment, check=True)
    stored = read_checkpoint(tmp_path / "last.pth")
    private = torch.load(tmp_path / stored["meta"]["private"], weights_only=True)
    assert stored["state_dict"]["backbone.text_scale.count"] == 20
    assert private["exemplars.prototypes"].any(1).sum() == private["backbone.recent"].any(1).sum() == 20
    first, second = (set((tmp_path / f"noting.py.{rank}").read_text().split()) for rank in range(2))
    assert (len(first), len(second), len(first | second)) == (10, 5, 15)
