"""`cepaas dashboards`."""

from pathlib import Path
from typing import Annotated

import typer

import cepaas_dashboards


def dashboards(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that differ.")] = False,
) -> None:
    """Write out the files for Prometheus, Grafana and Datadog."""
    contents = {folder / name: content for name, content in cepaas_dashboards.contents().items()}
    try:
        differing = [path for path, content in contents.items() if path.exists() and path.read_bytes() != content]
        if differing and not overwrite:
            listed = ", ".join(map(str, differing))
            raise _failure(
                f"these differ from this release's, so nothing was written; --overwrite replaces them: {listed}"
            )
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            typer.echo(path)
    except OSError as error:
        raise _failure(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _failure(message: str) -> typer.Exit:
    typer.echo(f"error: {message}", err=True)
    return typer.Exit(1)
