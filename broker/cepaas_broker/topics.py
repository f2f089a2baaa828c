"""Topic filters (MQTT 3.1.1, section 4.7) and the index that finds those which match a topic."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


def intersect(first: str, second: str) -> str | None:
    """The filter that matches exactly the topics that both match, or None if there are none.

    >>> intersect("+/complex/#", "ward/+/Fall")
    'ward/complex/Fall'
    """
    left, right = first.split("/"), second.split("/")
    levels: list[str] = []
    for depth in range(max(len(left), len(right))):
        if left[depth:] == ["#"]:
            return "/".join(levels + right[depth:])
        if right[depth:] == ["#"]:
            return "/".join(levels + left[depth:])
        if depth in (len(left), len(right)):
            return None
        if left[depth] == "+":
            levels.append(right[depth])
        elif right[depth] in ("+", left[depth]):
            levels.append(left[depth])
        else:
            return None
    return "/".join(levels)


class _Node(Generic[Key]):
    __slots__ = ("children", "qos_by_key")

    def __init__(self) -> None:
        self.children: dict[str, _Node[Key]] = {}
        self.qos_by_key: dict[Key, int] = {}


class SubscriptionTrie(Generic[Key]):
    """One level of a filter for each node, so the filters that do not match a topic cost it nothing."""

    def __init__(self) -> None:
        self._root = _Node[Key]()

    def __bool__(self) -> bool:
        return bool(self._root.children)

    def add(self, topic_filter: str, key: Key, qos: int) -> None:
        node = self._root
        for level in topic_filter.split("/"):
            if level not in node.children:
                node.children[level] = _Node()
            node = node.children[level]
        node.qos_by_key[key] = qos

    def remove(self, topic_filter: str, key: Key) -> None:
        levels = topic_filter.split("/")
        path = [self._root]
        for level in levels:
            if level not in path[-1].children:
                return
            path.append(path[-1].children[level])
        path[-1].qos_by_key.pop(key, None)
        for level in reversed(levels):
            node = path.pop()
            if node.children or node.qos_by_key:
                break
            del path[-1].children[level]

    def match(self, topic: str) -> list[tuple[Key, int]]:
        """The key and QoS of each subscription that matches."""
        found: list[tuple[Key, int]] = []
        nodes = [self._root]
        wildcards_apply = not topic.startswith("$")  # at the first level only [MQTT-4.7.2-1]
        for level in topic.split("/"):
            deeper = []
            for node in nodes:
                children = node.children
                if level in children:
                    deeper.append(children[level])
                if wildcards_apply:
                    if "+" in children:
                        deeper.append(children["+"])
                    if "#" in children:
                        found += children["#"].qos_by_key.items()
            nodes, wildcards_apply = deeper, True
        for node in nodes:
            found += node.qos_by_key.items()
            if "#" in node.children:  # "a/#" matches "a" too
                found += node.children["#"].qos_by_key.items()
        return found
