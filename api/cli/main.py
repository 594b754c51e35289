"""The `sealbook` command."""

import sqlite3
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import typer

from ...domain.errors import SealbookError, Unreadable
from . import keys
from .common import say

app = typer.Typer(
    help="A journal engine for agents that learn.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for _module in iter_modules([str(Path(__file__).parent)]):
    for command in getattr(import_module(f".{_module.name}", __package__), "COMMANDS", ()):
        app.command(command.__name__.rstrip("_"))(command)
app.add_typer(keys.app, name="keys")


def main() -> None:
    try:
        app()
    except (SealbookError, sqlite3.DatabaseError) as error:
        say(f"error: {error}", error=True)
        sys.exit(2 if isinstance(error, Unreadable | sqlite3.DatabaseError) else 1)
