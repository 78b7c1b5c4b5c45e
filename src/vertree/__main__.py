"""The `vertree` program."""

import atexit
import gc
import os
import sys

_START_PARTIES = {"demo", "match", "profile", "compare", "run", "predict", "evaluate"}


def main() -> None:
    """Run the command line.

    Imports take much of a small job's time, so the parties start theirs before the command does.
    """
    if _START_PARTIES.intersection(sys.argv[1:2]):
        from vertree.scenarios.local.spawning import start_ahead

        start_ahead()
        # BLAS's idle threads would spin on the core that the parties' imports need.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Modules are not garbage, and searching them takes a fifth of a small command's time.
    gc.disable()
    from vertree import cli

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    cli.main()


if __name__ == "__main__":
    main()
