"""What the guard writes in the audit log, so that no route can forget to."""

import json
from typing import Any

from fastapi import Request, Response

from cepaas.access import Principal
from cepaas.core.context import Context
from cepaas.core.errors import LimitReached, NoSuchTenant, Refusal
from cepaas.store import audit

# Bodies hold passwords, PINs and network keys, so the log names their fields and quotes only these.
_QUOTED_FIELDS = frozenset({"role", "kind", "type", "ownership", "owner", "group", "groups", "device", "language"})
_QUOTED_FILTERS = frozenset({"since", "until", "device", "stream", "app", "format"})


def address_of(request: Request) -> str | None:
    """The caller's, even behind a trusted proxy."""
    return request.client.host if request.client else None


def note_refusal(context: Context, request: Request, action: str, caller: Principal | None, refusal: Refusal) -> None:
    if caller:  # a device's page lists what it was refused
        reason = f"the API answered {refusal.status}: {refusal}"
        context.refusals.losses.refused(caller.tenant, caller.device, reason, request.path_params.get("stream"))
    if refusal.status not in (401, 403, 429) and not isinstance(refusal, NoSuchTenant | LimitReached):
        return  # a mistake, not a wall
    entry = entry_for(request, action, caller)._replace(detail=str(refusal))
    if isinstance(refusal, NoSuchTenant) and caller and caller.tenant:
        # Both tenants hear of it, but the one that was tried does not learn who its neighbours are.
        context.refusals.note(entry._replace(tenant=caller.tenant, target=request.scope["path"]))
        entry = entry._replace(actor_kind=None, actor=None, detail="the token is another tenant's")
    context.refusals.note(entry)


def describe(request: Request, change: str) -> None:
    """For a route whose change the names of its fields would not describe."""
    request.state.change = change


def record_change(
    context: Context, request: Request, action: str, caller: Principal, body: bytes, response: Response | None
) -> None:
    """`response` is None when the request failed at a point where the change may already have been saved."""
    entry = entry_for(request, action, caller)
    details = [
        f"{name}={value}" if name in _QUOTED_FIELDS and not isinstance(value, dict) else name
        for name, value in _fields(body).items()
    ]
    if change := getattr(request.state, "change", None):
        details = [change]
    elif request.method == "GET":  # an export, and these say of what
        details = [f"{name}={value}" for name, value in request.query_params.items() if name in _QUOTED_FILTERS]
    if response is None:
        details.insert(0, "not confirmed")
    else:
        answer = _fields(getattr(response, "body", b""))
        if "version" in answer:
            details.append(f"version={answer['version']}")
        made = answer.get("id", answer.get("name"))
        if request.method == "POST" and response.status_code == 201 and made is not None:
            entry = entry._replace(target=f"{entry.target}/{made}")
    with context.database.write() as session:
        audit.record(session, entry._replace(detail=", ".join(details) or None))


def entry_for(request: Request, action: str, caller: Principal | None) -> audit.Entry:
    tenant = request.path_params.get("tenant")
    path = request.scope["path"].removeprefix("/api/v1").removeprefix("/")
    if tenant is None:
        owner, target = caller.tenant if caller else None, path
    elif path == f"tenants/{tenant}" and request.method == "DELETE":
        owner, target = None, path  # this entry must outlast the tenant's own log
    else:
        owner, target = tenant, path.removeprefix(f"tenants/{tenant}/")
    return audit.Entry(owner, action, target, address=address_of(request)).by(caller)


def _fields(document: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(document)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
