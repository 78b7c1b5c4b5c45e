"""The `vertree` program."""

import sys

_START_PARTIES = {"demo", "run", "predict", "evaluate"}


def main() -> None:
    """Imports take much of a small job, so the parties' begin before the command's own."""
    if _START_PARTIES.intersection(sys.argv[1:2]):
        from vertree.scenarios.local.spawning import start_ahead

        start_ahead()
    from vertree import cli

    cli.main()


if __name__ == "__main__":
    main()
