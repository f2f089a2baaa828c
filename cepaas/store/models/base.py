"""What all tables share."""

import time
from typing import ClassVar

from sqlalchemy import BigInteger, Integer, LargeBinary, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

# Only a column spelt INTEGER numbers itself in SQLite, where it has 64 bits anyway.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")
NEVER_REUSE_SERIALS = {"sqlite_autoincrement": True}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Base(DeclarativeBase):
    # A later revision can drop only a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {int: BigInteger, str: Text, bytes: LargeBinary}


class Listed(Base):
    """A row that is listed oldest first. Cursors are serials, so a serial is never given out twice."""

    __abstract__ = True

    serial: Mapped[int] = mapped_column(_SERIAL, primary_key=True, sort_order=-1)


class Counter(Base):
    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int]
