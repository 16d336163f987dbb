"""The tables of `SqlStore`. Earlier releases use them too, so a change of shape needs a new name."""

from typing import Any, NamedTuple

import sqlalchemy as sa

SCHEMA = sa.MetaData()
# MySQL's defaults may have no transactions, and take `Orders` for `orders`.
_MYSQL: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in ("mysql", "mariadb")
    for option, value in {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}.items()
}


def _table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    owner = (sa.Column(column, sa.String(255), primary_key=True) for column in ("group_id", "topic"))
    return sa.Table(f"partitioners_{name}_v1", SCHEMA, *owner, *columns, **_MYSQL)


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


PROGRESS = _table(
    "progress",
    _key("part", sa.Integer),
    sa.Column("topic_id", sa.String(32), nullable=False),  # empty if it is not known
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("checkpoint", sa.Text, nullable=False),
)
#: A row for each record, even in a batch: two owners of any release meet on its key, so only one commits.
DONE = _table("done", _key("part", sa.Integer), _key("done_offset", sa.BigInteger))
LEADERS = _table(
    "leaders",
    _key("part", sa.Integer),
    # The claim that keeps this row. Under any other, as the first release's, it is out of date.
    sa.Column("epoch", sa.BigInteger, nullable=False),
    # No record that is done had a later one. It is -1 if that is not known.
    sa.Column("leader_epoch", sa.Integer, nullable=False),
)
IDS = _table(
    "ids", _key("id_sha256", sa.String(64)), sa.Column("seen_at", sa.BigInteger, nullable=False, index=True)
)


class Slot(NamedTuple):
    """One group's rows for one partition."""

    group_id: str
    topic: str
    part: int

    @property
    def columns(self) -> dict[str, Any]:
        return self._asdict()

    def __str__(self) -> str:
        return f"{self.topic} [{self.part}]"


def in_slot(table: sa.Table) -> sa.ColumnElement[bool]:
    """For a statement that is built once, and is given `Slot.columns` each time."""
    return sa.and_(*(table.c[name] == sa.bindparam(name) for name in Slot._fields))
