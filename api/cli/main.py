"""The `sealbook` command."""

import sqlite3
import sys

import typer

from ...domain.errors import SealbookError, Unreadable
from . import auditing, authoring, keys, serving
from .common import say

app = typer.Typer(
    help="A journal engine for agents that learn.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in (
    serving.serve,
    authoring.check,
    authoring.publish,
    auditing.verify,
    auditing.rebuild,
):
    app.command()(command)
app.add_typer(keys.app, name="keys")


def main() -> None:
    try:
        app()
    except (SealbookError, sqlite3.DatabaseError) as error:
        say(f"error: {error}", error=True)
        sys.exit(2 if isinstance(error, Unreadable | sqlite3.DatabaseError) else 1)
