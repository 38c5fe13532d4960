"""`python -m bayeswf`."""

import sys

from bayeswf.cli import main

if __name__ == "__main__":
    sys.exit(main())
