"""`@name(...)`. One that would change what an app does is never ignored in silence."""

from collections.abc import Iterator

from cepaas.language.errors import Advice, suggest
from cepaas.language.siddhi.syntax import Node
from cepaas.language.siddhi.values import qualified_name

# These describe an app or tune Siddhi's threads. No result depends on them.
_HARMLESS = ("app:name", "app:description", "app:statistics", "app:playback", "async", "info")
_UNSUPPORTED = {
    "app:eventtime": "queries run on the time of arrival",
    "time": "queries run on the time of arrival",
    "source": "devices publish to the stream's MQTT topic",
    "sink": "subscribe to the stream's MQTT topic",
    "purge": "a key's state is freed when it holds nothing",
    "export": "",
    "onerror": "",
    "store": "",
    "unique": "",
}


def review(statement: Node) -> Iterator[Advice]:
    for annotation in statement["annotations"].children:
        name = qualified_name(annotation)
        if name.lower() in _UNSUPPORTED:
            raise annotation.at.unsupported(f"@{name}", _UNSUPPORTED[name.lower()])
        if name.lower() not in _HARMLESS:
            yield annotation.at.advice("unknown-annotation", f"@{name} means nothing here; {suggest(name, _HARMLESS)}")


def query_name(query: Node) -> str | None:
    for annotation in query["annotations"].children:
        if qualified_name(annotation).lower() == "info":
            for element in annotation.all("property"):
                key = element.find("property_name")
                if key is None or key["NAME"].text.lower() == "name":
                    return element["STRING"].text
    return None
