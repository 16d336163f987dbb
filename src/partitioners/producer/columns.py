"""One call of `produce_columns`: feeds the rows, waits for them, and accounts for those that are left."""

import time
from collections.abc import Callable, Iterable

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners._native.send.feed import Feed
from partitioners._native.send.sender import Sender, poll
from partitioners._native.send.users import Phase
from partitioners._native.send.window import Window
from partitioners.errors import DeliveryError, Undelivered
from partitioners.producer.draining import Drain
from partitioners.producer.table import Table

# A wait doubles while nothing is acknowledged.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.05
_LAST_REPORTS_WAIT = 0.01
_UNHEARD_OF = "No answer came: the producer was closed first, or a wrapper of produce() kept the row back"
# After these, the broker may have the record.
_IN_DOUBT = {
    KafkaError._IN_PROGRESS,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._PURGE_INFLIGHT,
    KafkaError._DESTROY,
    KafkaError._BAD_MSG,
    KafkaError.UNKNOWN,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.KAFKA_STORAGE_ERROR,
}


class ColumnSend:
    def __init__(
        self, producer: cimpl.Producer, sender: Sender, drain: Drain, topic: str, table: Table
    ) -> None:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        if sender.users.is_here():
            raise RuntimeError(
                "produce_columns() cannot wait inside a callback. Call it after poll() returns"
            )
        self._producer, self._users, self._drain = producer, sender.users, drain
        self._topic, self._table, self._window = topic, table, Window()
        self._stretches = iter(table)
        self._feed = Feed(sender, self._window, producer, topic, table.header_names)
        self._pending, self._pause = 0, _SHORTEST_WAIT

    def run(self) -> int:
        # Nothing has been sent if these raise, so their errors need no account of the rows.
        if not self._load():
            return 0
        self._feed.find_route()
        try:
            obstacle = self._send()
            self._settle()
        except BaseException as interrupt:  # Ctrl-C, or a callback's exception: neither waits for the rows
            vars(interrupt)["undelivered"] = undelivered = self._account()
            interrupt.add_note(f"produce_columns to topic {self._topic!r}: {undelivered}")
            raise
        if obstacle is None and not self._window.failures:
            return self._feed.sent
        try:
            raise DeliveryError(self._topic, self._reason(obstacle), self._account()) from obstacle
        finally:
            del obstacle  # its traceback leads back here, and the circle would keep the producer alive

    def _load(self) -> bool:
        """Return whether there is another row."""
        if not self._feed.has_rows and (rows := next(self._stretches, None)) is not None:
            self._feed.load(rows)
        return self._feed.has_rows

    def _send(self) -> Exception | None:
        """Queue rows until the last, or the first failure. Return what kept a row from being queued."""
        while True:
            try:
                has_rows = self._load()
                self._update()
                if self._window.failures or not has_rows:
                    return None
                had_room = self._feed.step()
            except Exception as obstacle:
                return obstacle
            if had_room:  # a delivered record stays in librdkafka's queue until its report is served
                self._while_open(lambda: poll(self._producer, 0))
            else:
                self._wait()

    def _settle(self) -> None:
        """Wait for the rows that were sent, after a failure too, so that the account is exact."""
        while self._update() and self._users.current != Phase.CLOSED:
            self._wait()
        self._window.give_up()
        self._while_open(lambda: self._drain.flush(self._producer, _LAST_REPORTS_WAIT))

    def _update(self) -> int:
        self._users.refuse_after_fork()
        pending = self._window.update()
        if pending != self._pending:
            self._pending, self._pause = pending, _SHORTEST_WAIT
        return pending

    def _wait(self) -> None:
        """A flush, since a poll would sit out `linger.ms`."""
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_WAIT)
        if not self._while_open(lambda: self._drain.flush(self._producer, pause)):
            time.sleep(pause)

    def _while_open(self, serve: Callable[[], object]) -> bool:
        """Return False once serving the queue is up to the thread that closes the producer."""
        if self._users.current != Phase.OPEN:
            return False
        try:
            serve()
        except RuntimeError:
            if self._users.current < Phase.SEALED:
                raise
        return True

    def _account(self) -> Undelivered:
        self._window.give_up()
        outcomes = dict(self._window.failures)
        by_code: dict[int, list[int]] = {}
        for row, code in outcomes.items():
            by_code.setdefault(code, []).append(row)
        return Undelivered(
            failed=_ranges(row for row, code in outcomes.items() if code not in _IN_DOUBT),
            unknown=_ranges(row for row, code in outcomes.items() if code in _IN_DOUBT),
            first_unsent=self._feed.sent,
            total=self._table.length,
            reasons={code: _ranges(rows) for code, rows in by_code.items()},
        )

    def _reason(self, obstacle: Exception | None) -> KafkaError:
        if obstacle is None:
            code = self._window.failures[0][1]
            return KafkaError(code, _UNHEARD_OF) if code == KafkaError._IN_PROGRESS else KafkaError(code)
        if (
            isinstance(obstacle, KafkaException)
            and obstacle.args
            and isinstance(obstacle.args[0], KafkaError)
        ):
            return obstacle.args[0]
        return KafkaError(KafkaError._APPLICATION, f"{type(obstacle).__name__}: {obstacle}")


def _ranges(rows: Iterable[int]) -> tuple[range, ...]:
    found: list[range] = []
    for row in sorted(rows):
        start = found.pop().start if found and found[-1].stop == row else row
        found.append(range(start, row + 1))
    return tuple(found)
