import subprocess
import sys


def test_indexing_imports_neither_the_trained_models_nor_transformers():
    """Together they take seconds to import."""
    script = "import sys, handtraj_plugin.apis.index; print({'mmengine.model', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
