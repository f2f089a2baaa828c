"""`cepaas apps`."""

from typing import Annotated

import typer

from cepaas.cli.apps import AppPath, describe, fail, read_source
from cepaas.cli.remote.common import Json, Tenant, Yes, confirm, in_tenant, new_commands
from cepaas.cli.remote.output import plain, say, show, show_all
from cepaas.client import Refused
from cepaas.language import Advice

commands = new_commands("Deploy and remove a tenant's apps.")


@commands.command("list")
def list_apps(tenant: Tenant = None, as_json: Json = False) -> None:
    """List the deployed apps."""
    with in_tenant(tenant) as api:
        show_all(api.items("apps"), as_json, "name", "version", "language", "inputs", "outputs", "updated")


@commands.command()
def deploy(
    path: AppPath,
    name: Annotated[str | None, typer.Option(help="By default, the file's name without its ending.")] = None,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Deploy an app from its file, or replace the one of that name."""
    source = read_source(path)
    with in_tenant(tenant) as api:
        try:
            app = api.send("PUT", "apps", path.stem if name is None else name, body={"source": source})
        except Refused as refusal:
            line, column = refusal.problem.get("line"), refusal.problem.get("column")
            if not (line and column):
                raise
            message = plain(str(refusal).removeprefix(f"line {line}, column {column}: "))
            fail(describe(path, source, "error", Advice(message, line, column, refusal.problem["code"])))
    for each in app["warnings"]:
        advice = Advice(plain(each["message"]), each["line"], each["column"], each["code"])
        typer.echo(describe(path, source, "warning", advice), err=True)
    show(app if as_json else {field: app[field] for field in ("name", "version", "inputs", "outputs")}, as_json)


@commands.command("show")
def show_app(name: str, tenant: Tenant = None, as_json: Json = False) -> None:
    """Print an app's source."""
    with in_tenant(tenant) as api:
        app = api.get("apps", name)
    if as_json:
        show(app, as_json)
    else:
        for line in app["source"].replace("\r\n", "\n").removesuffix("\n").split("\n"):
            typer.echo("\t".join(map(plain, line.split("\t"))))


@commands.command()
def remove(name: str, tenant: Tenant = None, yes: Yes = False) -> None:
    """Stop an app and forget its state. Its events stay in the history."""
    with in_tenant(tenant) as api:
        confirm(api, f"Stop the app {name}? It will raise no more alarms.", yes)
        api.delete("apps", name)
    say(f"Removed the app {name}.")
