"""How a tenant's apps feed one another, through the streams that they export."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter


class CircleError(ValueError):
    def __init__(self, apps: list[str]) -> None:
        super().__init__(apps)
        self.apps = apps

    def __str__(self) -> str:
        return (
            f"apps would feed each other in a circle ({' -> '.join(self.apps)}); remove an @export, or rename a stream"
        )


def order(apps: Mapping[str, tuple[Iterable[str], Iterable[str]]]) -> list[str]:
    """Given the streams that each app reads and those that it exports, the apps, with producers before consumers."""
    producers = defaultdict(list)
    for name, (_, exports) in sorted(apps.items()):
        for stream in exports:
            producers[stream].append(name)
    feeders = {name: [app for stream in sorted(apps[name][0]) for app in producers[stream]] for name in sorted(apps)}
    try:
        return list(TopologicalSorter(feeders).static_order())
    except CycleError as error:
        raise CircleError(error.args[1]) from None
