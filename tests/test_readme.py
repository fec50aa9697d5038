import re
from pathlib import Path

from handtraj_plugin.datasets.generated import generate

pytest_plugins = ["tests.media"]
CHECKOUT = Path(__file__).parents[1]


def test_the_readmes_python_runs(tmp_path, monkeypatch, capsys, tiny_models, colour_video):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("handtraj_plugin.extractors.encoders.DEFAULT_ENCODER", str(tiny_models["siglip"]))
    colour_video(tmp_path / "kitchen.mp4", "rgb")
    generate("data/mine", train_clips=1, val_clips=1)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL):
        exec(example, names)
    assert 0 <= names["start_sec"] < names["end_sec"] <= 6
    assert "R1@0.3" in capsys.readouterr().out


def test_links_in_the_manual_lead_somewhere():
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
