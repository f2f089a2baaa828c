"""The policies by scope, beside the agreement and the tenant's allowances."""

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.frame import page
from cepaas.console.pages.policies import agreement, allowances, rules
from cepaas.console.session import Session
from cepaas.console.widgets import blocks
from cepaas.console.widgets.listing import Cell, Column, Listing, page_of


@page("/t/{tenant}/policies", "Policies")
async def policies(session: Session, tab: str = "") -> None:
    parts = {
        "rules": ("Rules", _draw_policies),
        "agreement": ("Agreement", agreement.draw),
        "quotas": ("Quotas and retention", allowances.draw),
    }
    with blocks.heading("Policies", "What devices may do, what their owners agree to, and how much is kept."):
        if session.may("manage"):
            new = session.link("policies", "-", "new")
            blocks.button("New policy", lambda: ui.navigate.to(new), icon="add", primary=True)
    with ui.tabs() as tabs:
        for name, (title, _) in parts.items():
            ui.tab(name, title)
    with ui.tab_panels(tabs, value=tab if tab in parts else "rules").classes("-mt-4"):
        for name, (_, draw) in parts.items():
            with ui.tab_panel(name):
                await draw(session)


async def _draw_policies(session: Session) -> None:
    async def by_precedence(cursor: str | None, limit: int) -> Json:
        """A tenant has at most 1,000, so they are sorted here."""
        return page_of(sorted(await session.api.items("policies"), key=_precedence), cursor, limit)

    def scope(policy: Json) -> Cell:
        return Cell(rules.scope(policy), tone="warn" if policy["device"] else "info" if policy["group"] else "neutral")

    ui.label("Each rule is decided by the first policy here that binds the device and mentions it.").classes("soft")
    await Listing(
        by_precedence,
        [
            Column("Policy", lambda policy: Cell(policy["name"], session.link("policies", policy["name"]))),
            Column("Applies to", scope),
            Column("Priority", lambda policy: policy["priority"], "number"),
            Column("Rules", lambda policy: ", ".join(_rule_names(policy)) or "None", "wrap"),
            Column("Changed", lambda each: Cell(session.time(each["created"]), note=f"version {each['version']}")),
        ],
        lambda: blocks.empty(
            "policy", "No policies yet", "Devices may send anything. An admin can begin with one that requires TLS."
        ),
        key=lambda policy: policy["name"],
    ).start(10)


def _precedence(policy: Json) -> tuple[bool, bool, int, str]:
    return not policy["device"], not policy["group"], -policy["priority"], policy["name"]


def _rule_names(policy: Json) -> list[str]:
    described = rules.in_words(policy["rules"])
    return [f"{label} ({rules.LIFTED})" if value == rules.LIFTED else label for label, value in described.items()]
