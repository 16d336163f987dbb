"""The side client: a long-lived connection for what a producer's or consumer's own handle cannot ask."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from typing import Any, Self, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, cimpl
from confluent_kafka.admin import AdminClient, BrokerMetadata, ClusterMetadata

from partitioners.errors import MetadataError
from partitioners.settings.client import connection_settings, servers

K = TypeVar("K")
T = TypeVar("T")
#: How long one try of a look-up may take, in seconds.
TIMEOUT = 5.0
#: librdkafka asks the broker that it last asked, so a frozen one gets every try until its socket is dropped.
LEAVING_A_FROZEN_BROKER = {"socket.timeout.ms": int(2000 * TIMEOUT)}
_CANCEL_CHECK = 0.02
# librdkafka's own verdict on a request comes a moment after its timeout.
_GRACE = 1.0
_OWN = {"log_level": 0, "allow.auto.create.topics": False}
_READING = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 100,
}
# A lent reader wants a few records. What librdkafka is unpacking when a partition is unassigned stays in
# memory until that partition is read again, so it must not fetch ahead.
_GLANCING = {
    "queued.min.messages": 1,
    "queued.max.messages.kbytes": 4096,
    "max.partition.fetch.bytes": 128 << 10,
    "fetch.queue.backoff.ms": 5,
}
# Not idempotent, since some clusters grant that separately. Each of our records can be repeated safely.
_WRITING = {
    "acks": "all",
    "linger.ms": 0,
    "message.timeout.ms": 10_000,
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 1000,
}


class SideProducer(cimpl.Producer):
    """The stock class, under a name that `install` leaves alone."""


class SideClient:
    """Connects on first use, with the connection settings of `config`. Safe to share between threads.

    It is an admin client. That cannot read records, and crashes on a group's offsets if the coordinator
    moves, so where that is needed it adds a consumer of `group` that never joins. Likewise a producer.
    """

    def __init__(self, config: Mapping[str, Any], group: str = "partitioners-reader") -> None:
        self.group = group
        #: False on the embedded cluster, where admin calls would only time out.
        self.has_controller = False
        #: The count of each topic that the admin client has cached, which it would trust for too long.
        self.cached_counts: dict[str, int] = {}
        #: Its last call failed, so it may be asking a broker that is gone.
        self.is_unsure = False
        #: The group may commit in transactions. A usual reader gets no offset while any it asks for is in
        #: an open one, and in a large group that is always so.
        self.skips_open_commits = False
        self.is_closed = False
        self._errors = _LastError()
        self._config = (
            LEAVING_A_FROZEN_BROKER | connection_settings(config) | _OWN | {"error_cb": self._errors}
        )
        self._brokers = ""
        self._opening, self._reading = threading.Lock(), threading.Lock()
        self._opening_writer = threading.Lock()
        self._admin: AdminClient | None = None
        #: By their isolation level.
        self._readers: dict[str, Consumer] = {}
        self._writer: cimpl.Producer | None = None

    def open_early(self) -> None:
        """A new client with an `oauth_cb` sleeps for a second, so spend that beside the owner's own."""

        def connect() -> None:
            with contextlib.suppress(KafkaException):  # the first look-up tries again, and raises
                self.admin()

        if self._config.get("oauth_cb") and servers(self._config):
            threading.Thread(target=connect, name="partitioners-connect", daemon=True).start()

    def learn(self, metadata: ClusterMetadata) -> None:
        """Take note of what any client heard of the brokers."""
        if metadata.brokers:
            self._brokers = ",".join(map(_address, metadata.brokers.values()))
            self.has_controller |= metadata.controller_id in metadata.brokers

    def admin(self) -> AdminClient:
        with self._opening:
            if (admin := self._admin) is None:
                admin = self._admin = self._open(AdminClient, {})
        if self.is_closed:
            self._admin = None
        admin.poll(0)  # or its errors would pile up
        return admin

    @contextlib.contextmanager
    def reader(self, isolation: str = "read_committed") -> Iterator[Consumer]:
        """Lend it to one thread at a time, since a poll takes whatever has come."""
        with self._reading:
            if isolation not in self._readers:
                self._readers[isolation] = self.new_reader(_GLANCING | {"isolation.level": isolation})
            self._readers[isolation].poll(0)  # or its errors would pile up
            yield self._readers[isolation]

    def commit_reader(self) -> contextlib.AbstractContextManager[Consumer]:
        """For the group's offsets. Neither kind gives one whose transaction is not committed."""
        return self.reader("read_uncommitted") if self.skips_open_commits else self.reader()

    def writer(self) -> cimpl.Producer:
        with self._opening_writer:
            if (writer := self._writer) is None:
                writer = self._writer = self._open(SideProducer, _WRITING)
            return writer

    def new_reader(self, settings: Mapping[str, Any]) -> Consumer:
        """Return another consumer that never joins, for the caller to close."""
        return self._open(Consumer, {**_READING, "group.id": self.group, **settings})

    def results(self, asked: Mapping[K, "futures.Future[T]"], timeout: float) -> dict[K, T | KafkaException]:
        """Wait for an admin call's answers. `cancel` ends the wait."""
        deadline = time.monotonic() + timeout + _GRACE
        while futures.wait(asked.values(), _CANCEL_CHECK).not_done and not self.is_closed:
            if time.monotonic() > deadline:
                # A request for a partition with no leader ignores its timeout, and ends only with its client.
                self._admin = None
                break
        found = {name: _outcome(future) for name, future in asked.items()}
        if any(isinstance(outcome, KafkaException) for outcome in found.values()):
            self.cached_counts.clear()
            self.is_unsure = True
        return found

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a failed look-up into a `ConnectionError` that says why the brokers could not be used."""
        try:
            yield
        except KafkaException as failure:
            if isinstance(failure, MetadataError) and failure.reason != "unreachable":
                raise
            if self._admin is not None:
                self._admin.poll(0)
            reason = self._errors.error or failure.args[0]
            raise ConnectionError(f"cannot use the cluster: {reason.str()}") from failure

    def set_sasl_credentials(self, username: str, password: str) -> None:
        with self._opening:
            self._config |= {"sasl.username": username, "sasl.password": password}
            for client in (self._admin, *self._readers.values(), self._writer):
                if client is not None:
                    client.set_sasl_credentials(username, password)

    def cancel(self) -> None:
        """End the waits for admin calls, in any thread, and open nothing more."""
        self.is_closed = True

    def close(self) -> None:
        """No other thread may be using the reader or the writer."""
        self.is_closed, self._admin, self._writer = True, None, None
        readers, self._readers = self._readers, {}
        for reader in readers.values():
            reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, kind: Callable[[dict[str, Any]], T], more: Mapping[str, Any]) -> T:
        if self.is_closed:
            raise KafkaException(KafkaError(KafkaError._DESTROY))
        known = ",".join(filter(None, [self._brokers, servers(self._config)]))
        config = {**self._config, **more, "bootstrap.servers": known}
        config.pop("metadata.broker.list", None)
        return blocking(lambda: kind(config))


def required(outcomes: Mapping[K, T | KafkaException]) -> dict[K, T]:
    """Return the answers, or raise the first failure among them."""
    found = {}
    for name, outcome in outcomes.items():
        if isinstance(outcome, KafkaException):
            raise outcome
        found[name] = outcome
    return found


def blocking(call: Callable[[], T]) -> T:
    """Make a call that blocks in C. Under gevent a thread is a greenlet, which would freeze all others."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        return call()
    result: T = sys.modules["gevent"].get_hub().threadpool.apply(call)
    return result


class _LastError:
    """An `error_cb` that holds no reference to its client's owner."""

    error: KafkaError | None = None

    def __call__(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.error = error


def _outcome(future: "futures.Future[T]") -> T | KafkaException:
    if not future.done():
        return KafkaException(KafkaError(KafkaError._TIMED_OUT, "the cluster did not answer", retriable=True))
    error = future.exception()
    return error if isinstance(error, KafkaException) else future.result()


def _address(broker: BrokerMetadata) -> str:
    host = str(broker.host)
    return f"[{host}]:{broker.port}" if ":" in host else f"{host}:{broker.port}"
