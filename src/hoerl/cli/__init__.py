"""The command line. Its modules import NumPy and the rest only once a command runs."""

import io
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from hoerl import __version__
from hoerl.cli import density, fit, predict, selectors, show
from hoerl.cli.options import flattened, with_switch_values
from hoerl.core.text import printable

COMMANDS: list[Callable[..., None]] = [
    fit.fit,
    predict.predict,
    show.show,
    density.density,
    selectors.subset,
    selectors.dantzig,
    selectors.trend,
]

MISTAKE, INTERRUPTED, BROKEN_PIPE = 2, 130, 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    typed = sys.argv[1:] if arguments is None else arguments
    words, command = with_switch_values(typed) or ["--help"], shlex.join(["hoerl", *typed])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        said: set[str] = set()
        warnings.showwarning = lambda message, *_, **__: _warn_once(str(message), said)
        try:
            status = _application()(words, prog_name="hoerl", standalone_mode=False, obj=command)
            sys.stdout.flush()
            return status or 0
        except typer.TyperException as error:
            _say(error.format_message())
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
            return BROKEN_PIPE
        except OSError as error:
            _say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (ValueError, ImportError) as error:
            _say(str(error))
        except MemoryError as error:
            _say(f"Out of memory. {error}")
        except (KeyboardInterrupt, typer.Abort):
            return INTERRUPTED
    return MISTAKE


def _application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "token_normalize_func": lambda word: word.replace("_", "-"),
            "max_content_width": 100,
        },
    )
    application.callback()(_hoerl)
    for command in COMMANDS:
        application.command()(flattened(command))
    return application


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hoerl {__version__}")
        raise typer.Exit


def _hoerl(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print it."),
) -> None:
    """Regularized estimation from CSV and Parquet files, tuned and certified.

    Start with: hoerl fit DATA --target COLUMN
    """


def _say(message: str, kind: str = "error") -> None:
    print(f"hoerl: {kind}: {printable(message)}", file=sys.stderr)


def _warn_once(message: str, said: set[str]) -> None:
    if message not in said:
        said.add(message)
        _say(message, "warning")
