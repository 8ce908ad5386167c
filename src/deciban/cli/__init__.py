"""The `deciban` command. Commands import the engine when they run, so `--help` loads neither NumPy nor Numba."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status code."""
    # Importing Numba allocates many long-lived objects. Scanning them takes a quarter of a command's run time.
    gc.set_threshold(100_000)
    try:
        from deciban.cli.app import run  # Imported here so that Ctrl-C during the import prints no traceback.

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()
