from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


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

    return run
