"""Which policy decides each rule: a device's own, then its groups', then its tenant's.

Among policies of one level the higher priority wins, and then the name that sorts first. A rule is taken whole from
one policy, so that every value has one source to show.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from cepaas.policy.rules import Rules

Level = Literal["device", "group", "tenant"]
_LEVELS: tuple[Level, ...] = ("device", "group", "tenant")


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    version: int
    rules: Rules
    group: str | None = None
    device: str | None = None
    priority: int = 0

    @property
    def level(self) -> Level:
        return "device" if self.device else "group" if self.group else "tenant"


@dataclass(frozen=True, slots=True)
class Effective:
    rules: Rules
    sources: Mapping[str, Policy]  # by rule, for those that some policy sets or lifts


class Rulebook:
    """A tenant's policies, arranged so that finding a device's does not depend on how many others there are."""

    def __init__(self, policies: Iterable[Policy]) -> None:
        self._by_target: dict[tuple[Level, str | None], list[Policy]] = {}
        self._merged: dict[tuple[str, ...], Effective] = {}  # most of a fleet shares a few of these
        for policy in policies:
            self._by_target.setdefault((policy.level, policy.device or policy.group), []).append(policy)

    @property
    def has_groups(self) -> bool:
        return any(level == "group" for level, _ in self._by_target)

    def effective(self, device: str | None, groups: Iterable[str] = ()) -> Effective:
        """With no device, that of the tenant's users and API keys."""
        targets: set[tuple[Level, str | None]] = {("device", device), ("tenant", None)}
        targets.update(("group", group) for group in groups)
        applying = sorted((policy for target in targets for policy in self._by_target.get(target, ())), key=_rank)
        names = tuple(policy.name for policy in applying)
        if (merged := self._merged.get(names)) is None:
            merged = self._merged[names] = _merge(applying)
        return merged


def _rank(policy: Policy) -> tuple[int, int, str]:
    return _LEVELS.index(policy.level), -policy.priority, policy.name


def _merge(strongest_first: list[Policy]) -> Effective:
    sources = {rule: policy for policy in reversed(strongest_first) for rule in policy.rules.model_fields_set}
    values = {rule: getattr(policy.rules, rule) for rule, policy in sources.items()}
    return Effective(Rules.model_construct(**values), sources)
