"""The tree is whatever the devices say of where they are, so it cannot disagree with them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import case, distinct, func, select

from cepaas.store import Database
from cepaas.store.models.fleet import Device, Sensor

Level = Literal["location", "place", "node", "sensor"]

_LEVELS: Sequence[Level] = ("location", "place", "node", "sensor")
_COLUMNS = (Device.location, Device.place, Device.node, Sensor.id)


class Branch(BaseModel):
    level: Level
    name: str
    devices: int
    online: int


def branches(database: Database, tenant: str, path: Sequence[str], after: str, limit: int) -> list[Branch]:
    """What is directly under the path, in order of name."""
    name = _COLUMNS[len(path)]
    online = func.count(distinct(case((Device.online, Device.serial))))
    query = select(name, func.count(distinct(Device.serial)), online).select_from(Device)
    if name is Sensor.id:
        query = query.join(Sensor)
    within = [column == step for column, step in zip(_COLUMNS, path, strict=False)]
    query = query.where(Device.tenant == tenant, name > after, *within).group_by(name).order_by(name).limit(limit)
    with database.read() as session:
        rows = session.execute(query).all()
    return [Branch(level=_LEVELS[len(path)], name=str(row[0]), devices=row[1], online=row[2]) for row in rows]
