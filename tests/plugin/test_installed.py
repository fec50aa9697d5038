import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo_elsewhere_without_the_extras(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("handtraj_plugin", "configs", "tools"):
        shutil.copytree(CHECKOUT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", "model-index.yml"):
        shutil.copy(CHECKOUT / file, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    shipped = {path.relative_to(site / "handtraj_plugin") for path in site.glob("handtraj_plugin/**/*.*")}
    expected = {path.relative_to(source / "handtraj_plugin") for path in source.glob("handtraj_plugin/**/*.*")}
    expected |= set(map(Path, ("model-index.yml", "tools/train.py", "tools/test.py")))  # where mim looks
    assert shipped == expected | {path.relative_to(source) for path in source.glob("configs/**/*.py")}

    assert "handtraj = handtraj_plugin.cli.main:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()

    (tmp_path / "clip.mp4").write_bytes(b"any")
    script = f"""
import functools, sys
sys.modules.update(dict.fromkeys(["ai_edge_litert", "av", "mediapipe", "transformers", "tensorboard"]))  # as if absent
from handtraj_plugin import config_path
from handtraj_plugin.apis import demo
from handtraj_plugin.cli.main import main

assert config_path("small/handtraj").startswith({str(site)!r})
demo.generate = functools.partial(demo.generate, train_clips=4, val_clips=6)
demo.OPTIONS["train_cfg.max_epochs"] = 1
assert main(["demo", "--work-dir", "out"]) == 0
assert main(["ask", "clip.mp4", "Where?"]) == main(["extract", "hands", "clip.mp4", "--data-root", "root"]) == 1
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("HOI", "Quantity/State", "The data is generated"))
    assert done.stderr.count("from the 'video' extra") == 2 and "Traceback" not in done.stderr
    assert "The data is generated" in (tmp_path / "out/report.html").read_text()
