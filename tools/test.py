"""``handtraj test``, where OpenMMLab's projects keep it."""

import sys

from handtraj_plugin.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
