"""``python -m hoerl``."""

import sys

from hoerl.cli import main

if __name__ == "__main__":
    sys.exit(main())
