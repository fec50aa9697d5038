import logging
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A log may name a file that is not UTF-8, which xdist could not send on."""
    report = yield
    report.sections = [(name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections]
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps tests out of the user's folders, from which they take only the hand model, to spare its download."""
    from handtraj_plugin.fileio.folders import cache_dir

    folder = tmp_path_factory.mktemp("cache")
    for model in cache_dir().glob("*.task"):
        shutil.copy(model, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDTRAJ_CACHE", str(folder))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user_data")))
        yield


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which is kept beside the checkout and not in it."""
    path = Path(__file__).parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("needs the folder ../shared")
    return path


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent / "data"


@pytest.fixture
def handtraj(capsys):
    """Run the command line in this process; returns the exit status, standard output and standard error."""
    from handtraj_plugin.cli.main import main

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    yield run
    logger = logging.getLogger("handtraj_plugin")  # or it would write to this test's closed stream
    logger.handlers = []
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    """A small generated data root. Don't change it: take ``own_root``."""
    from handtraj_plugin.datasets.generated import generate

    generate(root := tmp_path_factory.mktemp("data"), train_clips=4, val_clips=3)
    return root


@pytest.fixture
def own_root(data_root, tmp_path):
    return shutil.copytree(data_root, tmp_path / "data")


@pytest.fixture(scope="session")
def tiny():
    """Options that make a small config tiny."""
    short = {"train_cfg.max_epochs": 1, "train_dataloader.batch_sampler.min_batches": 1}
    return {"model.backbone.width": 16, "model.backbone.pyramid_blocks": 2} | short


@pytest.fixture(scope="session")
def tiny_flags(tiny):
    return ["--cfg-options", *(f"{key}={value}" for key, value in tiny.items())]


@pytest.fixture(scope="session")
def checkpoint(data_root, tiny, samples, tmp_path_factory):
    """The ``last.pth`` of a tiny ``small/handtraj`` that answers many of ``data_root``'s questions, some by the hands.

    Learning that takes half a minute, so its one epoch starts from ``learned.pth``: the weights after five epochs at
    the same size on ``generate(seed=1)``, with a rate of 6e-3.
    """
    from handtraj_plugin.apis import train

    start = dict(load_from=samples / "learned.pth", work_dir=tmp_path_factory.mktemp("run"))
    return train("small/handtraj", data_root, progress=False, cfg_options=tiny, **start)
