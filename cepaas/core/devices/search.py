"""The ways to find devices."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from sqlalchemy import ColumnElement, or_, select

from cepaas.core.devices import limits
from cepaas.core.errors import Invalid
from cepaas.core.web.shapes import Label
from cepaas.store import devices
from cepaas.store.models.fleet import Device, Sensor


@dataclass
class Search:
    """A device must meet all that is given, and one of its sensors all that is given for sensors."""

    q: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$", description="Words, in any field and case.")] = ""
    hardware_id: Label | None = None
    owner: Label | None = None
    ownership: devices.Ownership | None = None
    group: Label | None = None
    tag: Label | None = None
    location: Label | None = None
    place: Label | None = None
    node: Label | None = None
    sensor: Label | None = None
    sensor_type: Label | None = None
    sensor_unit: Label | None = None
    sensor_covers: Annotated[float | None, Query(allow_inf_nan=False, description="A value within its range.")] = None
    online: bool | None = None
    suspended: bool | None = None

    def conditions(self, tenant: str) -> list[ColumnElement[bool]]:
        words = self.q.casefold().split()
        if len(words) > limits.SEARCH_WORDS_MAX:
            raise Invalid(f"a search has up to {limits.SEARCH_WORDS_MAX} words")
        exact = [
            (Device.tenant, tenant),
            (Device.hardware_id, self.hardware_id),
            (Device.owner, self.owner and self.owner.lower()),
            (Device.ownership, self.ownership),
            (Device.location, self.location),
            (Device.place, self.place),
            (Device.node, self.node),
            (Device.online, self.online),
            (Device.suspended_ms.is_not(None), self.suspended),
        ]
        conditions = [column == value for column, value in exact if value is not None]
        conditions += [Device.search_text.contains(word, autoescape=True) for word in words]
        if self.group is not None:
            conditions.append(devices.in_group(tenant, self.group))
        if self.tag is not None:
            conditions.append(devices.has_tag(tenant, self.tag))
        if of_sensor := self._sensor_conditions():
            conditions.append(Device.serial.in_(select(Sensor.device).where(Sensor.tenant == tenant, *of_sensor)))
        return conditions

    def _sensor_conditions(self) -> list[ColumnElement[bool]]:
        exact = [(Sensor.id, self.sensor), (Sensor.type, self.sensor_type), (Sensor.unit, self.sensor_unit)]
        conditions = [column == value for column, value in exact if value is not None]
        if self.sensor_covers is not None:
            conditions.append(or_(Sensor.min.is_not(None), Sensor.max.is_not(None)))
            conditions.append(or_(Sensor.min.is_(None), Sensor.min <= self.sensor_covers))
            conditions.append(or_(Sensor.max.is_(None), Sensor.max >= self.sensor_covers))
        return conditions
