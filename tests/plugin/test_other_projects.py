"""Each test runs in a fresh process, as another project would."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


needs_mmaction = pytest.mark.skipif(not importlib.util.find_spec("mmaction"), reason="needs mmaction2: make install")


@pytest.mark.parametrize("scope", ["mmengine", pytest.param("mmaction", marks=needs_mmaction)])
def test_our_parts_train_in_another_projects_model(scope, data_root, tmp_path):
    result = json.loads(python(Path(__file__).with_name("outside_project.py"), scope, data_root, tmp_path))
    assert result["learnt"] and result["metrics"]["nlq/R5@0.3"] > 0


@needs_mmaction
def test_an_outside_config_inherits_ours_and_trains_on_a_bare_runner_in_another_scope(data_root, tmp_path):
    (tmp_path / "mine.py").write_text(f"""
_base_ = [__import__("handtraj_plugin").config_path("small/handtraj_plus")]
custom_imports = dict(imports=["handtraj_plugin.registry"])
default_scope = "mmaction"
model = dict(backbone=dict(video_dim=32, text_dim=32, width=16))
train_dataloader = val_dataloader = dict(dataset=dict(data_root={str(data_root)!r}))
train_cfg = dict(max_epochs=3)
work_dir = "run"
""")
    script = """
import mmaction.registry
from mmengine import Config, runner

mmaction.registry.MODELS._imported = True  # mmaction2's wheel lacks a folder of mmaction.models
runner.Runner.from_cfg(Config.fromfile("mine.py")).train()
"""
    assert "nlq/R1@0.3" in python("-c", script, cwd=tmp_path)
    assert (tmp_path / "run/best.pth").exists()
    with pytest.raises(AssertionError, match="already holds a run's checkpoints"):
        python("-c", script, cwd=tmp_path)


def test_importing_changes_no_global_state_and_takes_no_name():
    script = """
import json, logging, os, random, sys, warnings
import mmcv.transforms, mmengine.runner, numpy, torch
from mmengine import registry

def state():
    names = {k: sorted(v.module_dict) for k, v in vars(registry).items() if isinstance(v, registry.Registry)}
    return dict(
        names=names, scope=registry.DefaultScope.get_current_instance(), env=dict(os.environ), load=torch.load,
        random=(random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        torch=(torch.get_num_threads(), torch.get_default_dtype(), set(torch.serialization.get_safe_globals())),
        logging=list(logging.root.handlers), warnings=list(warnings.filters), path=list(sys.path),
        extras={"ai_edge_litert", "av", "mediapipe", "transformers"} & set(sys.modules),
    )

before = state()
from handtraj_plugin import datasets, engine, models
from handtraj_plugin.apis import test, train
from handtraj_plugin.evaluation import metric
print(json.dumps([key for key, value in state().items() if value != before[key]]))
"""
    assert json.loads(python("-c", script)) == []
