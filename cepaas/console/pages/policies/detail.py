"""One policy, and its versions."""

from itertools import pairwise

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.frame import page
from cepaas.console.pages.policies import rules
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs, live
from cepaas.console.widgets.listing import Cell, Column, Listing, RowAction


@page("/t/{tenant}/policies/{name}", "Policy")
async def policy_page(session: Session, name: str) -> None:
    async def delete() -> None:
        await session.api.delete("policies", name)
        ui.navigate.to(session.link("policies"))

    def ask_to_delete() -> None:
        consequence = "Its versions go with it, and its devices fall back on other policies within seconds."
        dialogs.confirm(f"Delete {name}?", consequence, "Delete", delete)

    def edit(version: int | None = None) -> None:
        ui.navigate.to(session.link("policies", name, "edit", version=version))

    def view(version: Json) -> None:
        with dialogs.dialog(f"{name}, version {version['version']}") as shown:
            _draw_facts(version)
            with ui.row().classes("justify-end gap-2"):
                if session.may("manage"):
                    blocks.button("Edit from this version", lambda: edit(version["version"]))
                blocks.button("Close", shown.close, primary=True)

    async def versions(cursor: str | None, limit: int) -> Json:
        """Each with what it changed, which takes the version before the page's last."""
        path = ("policies", name, "versions")
        found = await session.api.get(*path, order="newest", cursor=cursor, limit=limit)
        earlier = await session.api.get(*path, order="newest", cursor=found["next"], limit=1) if found["next"] else {}
        pairs = pairwise([*found["items"], *earlier.get("items", [None])])
        return {"items": [new | {"changes": _changes(old, new)} for new, old in pairs], "next": found["next"]}

    with blocks.heading(name, back=("Policies", session.link("policies"))):
        if session.may("manage"):
            blocks.button("Delete", ask_to_delete, danger=True)
            blocks.button("Edit", edit, icon="edit", primary=True)
    with blocks.panel("In force"):
        await live.drawn(lambda: session.api.get("policies", name), _draw_facts, 5)
    with blocks.panel("Versions"):
        await Listing(
            versions,
            [
                Column("Version", lambda each: each["version"]),
                Column("Written", lambda each: Cell(session.time(each["created"]), note=f"by {each['author']}")),
                Column("Changes", lambda each: each["changes"], "wrap"),
            ],
            lambda: None,
            key=lambda each: each["version"],
            actions=[RowAction("View", view)],
            rows_per_page=10,
        ).start(5)


def _facts(policy: Json) -> dict[str, str]:
    return {"Applies to": rules.scope(policy), "Priority": str(policy["priority"])} | rules.in_words(policy["rules"])


def _draw_facts(policy: Json) -> None:
    blocks.facts(_facts(policy))
    if not policy["rules"]:
        ui.label("It has no rules, and so changes nothing.").classes("soft")


def _changes(old: Json | None, new: Json) -> str:
    if old is None:
        return "Created" if new["version"] == 1 else "The oldest that is kept"
    before, after = _facts(old), _facts(new)
    changes = [
        f"{label}: {before.get(label, 'inherited')} → {after.get(label, 'inherited')}"
        for label in before | after
        if before.get(label) != after.get(label)
    ]
    return "; ".join(changes) or "A secret, or nothing that shows"
