"""`cepaas serve`."""

import gc
from pathlib import Path
from typing import Annotated

import typer


def serve(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where everything is stored.", show_default="cepaas-data")
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    http_port: Annotated[int | None, typer.Option(metavar="N", help="The API's port.", show_default="8080")] = None,
    mqtt_port: Annotated[int | None, typer.Option(metavar="N", help="The broker's port.", show_default="1883")] = None,
    queue: Annotated[str | None, typer.Option(metavar="URL", help="The queue.", show_default="embedded")] = None,
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="The SQL database.", show_default="SQLite in DIR")
    ] = None,
    role: Annotated[str | None, typer.Option(help="Run only this role: core, engine or broker.")] = None,
) -> None:
    """Run the server until Ctrl-C or SIGTERM. Every option is also a CEPAAS_* variable."""
    from cepaas import settings

    try:
        chosen = settings.load(
            data=data, host=host, http_port=http_port, mqtt_port=mqtt_port, queue=queue, database=database, role=role
        )
        # Nearly all that the server's libraries allocate as they load is kept. Each role collects again once loaded.
        gc.disable()
        from cepaas import server

        status = server.serve(chosen)
    except settings.SetupError as error:
        typer.echo(f"error: {error}", err=True)
        status = 1
    raise typer.Exit(status)
