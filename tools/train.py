"""``handtraj train``, where OpenMMLab's projects keep it."""

import sys

from handtraj_plugin.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
