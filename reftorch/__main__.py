"""`python -m reftorch` is the `reftorch` command."""

import sys

from reftorch.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
