"""What a backtest found: the counts, the events that differ, and why a query did not fire."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs, words
from cepaas.console.widgets.listing import Cell, Column, Listing, RowAction, fixed

_ROWS_PER_PAGE = 10
_TONES: dict[str, blocks.Tone] = {"added": "good", "removed": "bad"}


async def draw_result(session: Session, backtest: Json) -> None:
    result = backtest["result"]
    versions = {"Draft": result["draft"]} | ({"Live": result["live"]} if result["live"] else {})
    _totals(result)
    for note in _notes(result):
        blocks.notice(note)
    set_aside = max(run["set_aside"] for run in versions.values())
    with ui.tabs().classes("w-full") as tabs:
        ui.tab("Differences"), ui.tab("By stream"), ui.tab("By query")
        ui.tab("Set aside", f"Set aside ({set_aside:,})").visible = bool(set_aside)
    with ui.tab_panels(tabs, value="Differences").classes("w-full").props("keep-alive"):
        with ui.tab_panel("Differences"):
            await _differences(session, backtest)
        with ui.tab_panel("By stream"):
            counts = [_count(key.title(), key) for key in ("live", "draft", "added", "removed")]
            await fixed(result["streams"], [Column("Stream", lambda row: row["stream"]), *counts])
        with ui.tab_panel("By query"):
            await _queries(versions)
        with ui.tab_panel("Set aside"):
            await _set_aside(session, versions)


def _totals(result: Json) -> None:
    draft, live = result["draft"], result["live"]

    def tile(title: str, number: int, beside: str, tone: blocks.Tone = "neutral") -> None:
        with ui.column().classes(f"gap-0 rounded-lg px-4 py-3 tone-{tone}").props("role=group") as block:
            block.props["aria-label"] = title
            ui.label(title)
            ui.label(f"{number:,}").classes("text-2xl font-medium")
            ui.label(beside).classes("text-xs")

    def beside_live(key: str) -> str:
        return f"{live[key] or 0:,} in version {result['live_version']}" if live else "no live version"

    with ui.element().classes("grid w-full gap-3 grid-cols-[repeat(auto-fit,minmax(8rem,1fr))]"):
        tile("Added", result["added"], "only in the draft", "good" if result["added"] else "neutral")
        tile("Removed", result["removed"], "only in the live version", "bad" if result["removed"] else "neutral")
        tile("Events", draft["events"], beside_live("events"))
        if any(run and run["alarms"] is not None for run in (draft, live)):
            tile("Alarms", draft["alarms"] or 0, beside_live("alarms"))
        tile(
            "Readings",
            draft["readings"],
            f"{draft['set_aside']:,} set aside",
            "warn" if draft["set_aside"] else "neutral",
        )


def _notes(result: Json) -> list[str]:
    ours, theirs = result["draft"]["notes"], result["live"]["notes"] if result["live"] else []
    notes = [f"{note[0].upper()}{note[1:]}." for note in ours]
    notes += [f"In the live version: {note}." for note in theirs if note not in ours]
    if result["listed"] < result["added"] + result["removed"]:
        notes.append(f"All differences are counted, but only the earliest {result['listed']:,} are listed.")
    return notes


async def _differences(session: Session, backtest: Json) -> None:
    result = backtest["result"]

    async def fetch(**window: Any) -> Json:
        wanted = {"change": change.value, "stream": stream.value}
        page = await session.api.get("backtests", backtest["id"], "differences", **wanted, **window)
        return {"items": _numbered(page["items"]), "next": page["next"]}

    def nothing() -> None:
        if result["added"] or result["removed"]:
            blocks.empty("filter_alt_off", "None of these", "Choose another change or another stream.")
        elif result["draft"]["events"]:
            blocks.empty("check_circle", "No difference", "The draft makes the same events as the live version.")
        else:
            blocks.empty("search_off", "No events", "Look under By query to see how far the readings got.")

    streams = [row["stream"] for row in result["streams"] if row["added"] or row["removed"]]
    with ui.row().classes("gap-3") as filters:
        change: ui.select = ui.select(list(_TONES), label="Change", clearable=True, on_change=lambda: listing.restart())
        stream: ui.select = ui.select(streams, label="Stream", clearable=True, on_change=lambda: listing.restart())
        change.classes("w-40"), stream.classes("w-56")
    filters.visible = bool(streams)
    columns = [
        Column("Change", lambda event: Cell(event["change"], tone=_TONES[event["change"]])),
        *_event_columns(session),
    ]
    evidence = RowAction("Evidence", partial(_show_evidence, session), lambda event: bool(event["evidence"]))
    listing: Listing = Listing(fetch, columns, nothing, actions=[evidence], rows_per_page=_ROWS_PER_PAGE)
    await listing.start(seconds=None)


def _event_columns(session: Session) -> list[Column]:
    return [
        Column("Time", lambda event: session.time(event["ts"], precise=True)),
        Column("Stream", lambda event: Cell(event["stream"], note=event.get("device") or "")),
        Column("Data", lambda event: words.fields(event["data"]), "mono wrap"),
    ]


async def _show_evidence(session: Session, event: Json) -> None:
    with dialogs.dialog(f"The readings behind {event['stream']}", wide=True) as shown:
        ui.label(f"{session.time(event['ts'], precise=True)}  ·  {words.fields(event['data'])}").classes("mono soft")
        if event.get("evidence_truncated"):
            blocks.notice("There were more. These are the first and the last.")
        await fixed(event["evidence"], _event_columns(session))
        blocks.button("Close", shown.close).classes("self-end")


async def _queries(versions: dict[str, Json]) -> None:
    def steps(query: Json) -> str:
        return "\n".join(
            f"{step['label']}: {step['waiting']:,} waiting, {step['expired']:,} expired" for step in query["steps"]
        )

    def title(query: Json) -> Cell:
        flow = " → ".join(filter(None, (", ".join(query["reads"]), query["writes"])))
        return Cell(query["name"], note=f"line {query['line']}, {flow}")

    columns = [
        Column("Version", lambda query: query["version"]),
        Column("Query", title),
        *(_count("In", "events_in"), _count("Out", "events_out"), _count("Held at the end", "held")),
        Column("Steps", steps, "whitespace-pre-line"),
    ]
    await fixed(_of_each(versions, "queries"), columns)


async def _set_aside(session: Session, versions: dict[str, Json]) -> None:
    def place(reading: Json) -> Cell:
        if reading["line"] is not None:
            return Cell(f"line {reading['line']:,}")
        return Cell(session.time(reading["ts"]), note=", ".join(filter(None, (reading["stream"], reading["device"]))))

    if any(run["set_aside"] > len(run["first_set_aside"]) for run in versions.values()):
        ui.label("Only the first are listed.").classes("soft")
    columns = [
        Column("Version", lambda reading: reading["version"]),
        Column("Reading", place),
        Column("Reason", lambda reading: reading["reason"], "wrap"),
    ]
    await fixed(_of_each(versions, "first_set_aside"), columns)


def _of_each(versions: dict[str, Json], key: str) -> list[Json]:
    return [row | {"version": name} for name, run in versions.items() for row in run[key]]


def _count(title: str, key: str) -> Column:
    return Column(title, lambda row: f"{row[key]:,}", "number")


def _numbered(rows: Sequence[Json]) -> list[Json]:
    return [row | {"id": number} for number, row in enumerate(rows)]
