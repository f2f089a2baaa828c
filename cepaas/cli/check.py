"""`cepaas check`."""

import typer

from cepaas.cli.apps import AppPath, load_app


def check(path: AppPath) -> None:
    """Compile an app and warn of likely slips, without running it."""
    app = load_app(path)
    reads, writes = (", ".join(streams) or "nothing" for streams in (app.inputs, app.outputs))
    typer.echo(f"{path}: ok; reads {reads}; writes {writes}")
