"""Reads a database's errors alike under every driver: which are a clash, and which an outage."""

import enum
import sqlite3

from sqlalchemy.exc import DBAPIError

from partitioners.consumer.errors import Fenced
from partitioners.consumer.sql_tables import Slot


class Trouble(enum.Enum):
    #: A deadlock, or a failure to serialize.
    CLASH = enum.auto()
    #: A wait for a lock ran out.
    LOCKED = enum.auto()
    DUPLICATE = enum.auto()
    #: An earlier statement failed, and PostgreSQL takes no more in this transaction.
    ABORTED = enum.auto()
    READ_ONLY = enum.auto()
    OUTAGE = enum.auto()


# By SQLSTATE.
_POSTGRESQL = {
    **dict.fromkeys(["40001", "40P01"], Trouble.CLASH),
    "55P03": Trouble.LOCKED,
    "23505": Trouble.DUPLICATE,
    "25P02": Trouble.ABORTED,
    "25006": Trouble.READ_ONLY,
    **dict.fromkeys(["53100", "53300", "57P01", "57P02", "57P03", "58030"], Trouble.OUTAGE),
}
_MYSQL = {
    **dict.fromkeys([1020, 1213], Trouble.CLASH),
    **dict.fromkeys([1205, 3572], Trouble.LOCKED),
    1062: Trouble.DUPLICATE,
    **dict.fromkeys([1290, 1792, 1836], Trouble.READ_ONLY),
    **dict.fromkeys([1021, 1040, 1053, 1114, 1927], Trouble.OUTAGE),
}
_SQLITE = {
    sqlite3.SQLITE_CONSTRAINT: Trouble.DUPLICATE,
    sqlite3.SQLITE_READONLY: Trouble.READ_ONLY,
    **dict.fromkeys([sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR], Trouble.OUTAGE),
}
_LONGEST_CHAIN = 10


def trouble_of(error: BaseException | None) -> Trouble | None:
    """Also looks at what it was raised from, since a handler may wrap the database's error in its own."""
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            break
        if isinstance(error, DBAPIError):
            return Trouble.OUTAGE if error.connection_invalidated else _by_code(error.orig)
        error = error.__cause__
    return None


def described(error: BaseException) -> str:
    """The driver's own words, without the statement and its values."""
    cause = getattr(error, "orig", None) or error
    first = cause.args[0] if cause.args else None
    text = first.get("M", "") if isinstance(first, dict) else str(cause)
    return " ".join(text.split()) or type(cause).__name__


def fenced(slot: Slot) -> Fenced:
    return Fenced(f"{slot} has been claimed by another consumer")


def _by_code(error: BaseException | None) -> Trouble | None:
    if code := getattr(error, "sqlite_errorcode", None):
        return _SQLITE.get(code & 0xFF)
    first = error.args[0] if error is not None and error.args else None
    if isinstance(first, int):
        return _MYSQL.get(first)
    if isinstance(first, dict):  # pg8000
        return _POSTGRESQL.get(first.get("C", ""))
    return _POSTGRESQL.get(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "")
