"""`cepaas devices credentials`."""

from pathlib import Path
from typing import Annotated

import typer

from cepaas.cli.remote.common import Json, Tenant, Yes, confirm, in_tenant, new_commands, read_file
from cepaas.cli.remote.output import plain, say, show, show_all
from cepaas.client import Api

commands = new_commands("Issue, rotate and revoke a device's credentials.")

Overlap = Annotated[
    int | None, typer.Option(metavar="SECONDS", help="Rotate: end the older ones of this kind after this long.")
]


@commands.command("list")
def list_credentials(device: str, tenant: Tenant = None, as_json: Json = False) -> None:
    """List a device's secrets, certificates and tokens."""
    with in_tenant(tenant) as api:
        show_all(api.items("devices", device, "credentials"), as_json, "id", "kind", "created", "expires")


@commands.command()
def add_secret(
    device: str, overlap: Overlap = None, tenant: Tenant = None, yes: Yes = False, as_json: Json = False
) -> None:
    """Make a further secret."""
    with in_tenant(tenant) as api:
        _confirm_rotation(api, f"secrets of {device}", overlap, yes)
        show(api.post("devices", device, "secrets", overlap_seconds=overlap), as_json)
    say("The secret is shown only this once.")


@commands.command()
def add_certificate(
    device: str,
    request: Annotated[Path, typer.Argument(metavar="CSR", help="The device's signing request, in PEM.")],
    days: Annotated[int | None, typer.Option(metavar="N")] = None,
    overlap: Overlap = None,
    tenant: Tenant = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Print a certificate from the tenant's own authority."""
    with in_tenant(tenant) as api:
        csr = read_file(request).decode("utf-8-sig", "replace")
        _confirm_rotation(api, f"certificates of {device}", overlap, yes)
        issued = api.post("devices", device, "certificates", csr=csr, days=days, overlap_seconds=overlap)
    if as_json:
        show(issued, as_json)
    else:
        typer.echo("\n".join(map(plain, issued["certificate"].splitlines())))


@commands.command()
def revoke(
    device: str, credential: Annotated[str, typer.Argument(metavar="ID")], tenant: Tenant = None, yes: Yes = False
) -> None:
    """Revoke a credential, and drop the connections that use it."""
    with in_tenant(tenant) as api:
        confirm(api, f"Revoke the credential {credential} of {device}?", yes)
        api.delete("devices", device, "credentials", credential)
    say(f"Revoked the credential {credential}.")


def _confirm_rotation(api: Api, what: str, overlap: int | None, yes: bool) -> None:
    if overlap is not None:
        confirm(api, f"End the older {what} in {overlap} seconds?", yes)
