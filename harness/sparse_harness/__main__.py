"""The entry point of the `sparse-envs` command, which makes Ctrl-C quiet while the libraries load."""

import importlib
import os
import signal


def main() -> None:
    """Load the command line, and run it."""
    # Inside an import, a KeyboardInterrupt can turn into another error, or be swallowed.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit_interrupted)
    cli = importlib.import_module("sparse_harness.cli")
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, usual)
    cli.main()


def _exit_interrupted(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(130)


if __name__ == "__main__":
    main()
