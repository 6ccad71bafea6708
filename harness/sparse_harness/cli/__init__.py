"""The `sparse-envs` command."""

import io
import sys

import typer

from sparse_harness.cli import boards, outside, reports
from sparse_harness.cli.check import check, list_all
from sparse_harness.cli.fit import fit
from sparse_harness.cli.run import run, sweep
from sparse_harness.errors import UsageError

app = typer.Typer(
    help="Find out whether a method recovers sparse latent dynamics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(list_all)
for _command in (
    check,
    run,
    sweep,
    reports.report,
    reports.show,
    outside.export,
    outside.score,
    fit,
    boards.submit,
    boards.verify,
    boards.leaderboard,
):
    app.command()(_command)


def main() -> None:
    """Run the command in `sys.argv`, and exit. A user's or the system's error becomes one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        app(prog_name="sparse-envs")
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # Such as a path that is too long, or a working directory that is gone.
        place = "" if error.filename is None else f" ({error.filename!r:.80})"
        print(f"Error: {error.strerror or error}{place}.", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
