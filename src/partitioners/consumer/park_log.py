"""Reads and writes a group's entries in the park topic. All are in partition 0, so they have one order."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue
from typing import Any, TypeAlias

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as At

from partitioners.cluster import offsets, retry, topics
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.consumer.couriers import Courier, Letter
from partitioners.consumer.park_entries import Entry, Summary, entry_in
from partitioners.consumer.park_ledger import Ledger
from partitioners.consumer.park_scans import Scan
from partitioners.moves.forms import Malformed, TooNew

_FIRST_SPAN, _MOST_READ, _MOST_SENT = 8192, 2000, 2000
_MOST_REPORTS = 10
_START_AFRESH = (
    "stop the group and give it a new park topic. What it has parked in this one is handled only if you also "
    "move it back to before those records with `partitioners offsets`, which repeats the others since"
)
_READING = {"isolation.level": "read_uncommitted", "queued.max.messages.kbytes": 4096}
_FOLLOWING = {"auto.offset.reset": "error", "fetch.wait.max.ms": 500, "fetch.queue.backoff.ms": 10}
# A seek waits for the fetch that is under way.
_SEEKING = {"fetch.wait.max.ms": 5, "fetch.queue.backoff.ms": 5}
# Far below any topic's limit, so that a record is not refused for the size of its neighbours.
_BATCHES = {"batch.size": 65536, "linger.ms": 1}
_PASSING = (
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TIMED_OUT,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError._TRANSPORT,
)

Report: TypeAlias = Callable[[BaseException], object]


class ParkTopicDamaged(Exception):
    """The park topic holds something that parking did not write, or lacks something that it did."""


class ParkReader:
    """One thread may `load` and `follow`, and another `scan`. Any may ask for the `end`."""

    def __init__(self, side: SideClient, topic: str, group: str, report: Report) -> None:
        self._side, self._topic, self._group, self._report = side, topic, group, report
        self._follower = side.new_reader(_READING | _FOLLOWING)
        self._seeker: Consumer | None = None
        self._seeking, self._is_closed = threading.Lock(), False
        self._malformed = 0

    def end(self) -> int:
        if self._side.has_controller:
            return offsets.high_watermarks(self._side, self._topic, [0])[0]
        with self._side.reader() as reader:
            return offsets.by_number(reader, self._topic, [0], OFFSET_END)[0]

    def load(self) -> Ledger:
        """Return the ledger as of now, from the latest summary on."""
        topics.existing(self._side, self._topic)
        start, end = offsets.by_number(self._follower, self._topic, [0], OFFSET_BEGINNING)[0], self.end()
        ledger = self._latest_summary(start, end) or Ledger()
        if ledger.position < start:
            problem = (
                f"the entries before offset {start} of the park topic {self._topic!r} have been deleted. "
                f"Any records that the group {self._group!r} had parked there are lost"
            )
            self._report(ParkTopicDamaged(problem))
            ledger.position = start
        self._follower.assign([At(self._topic, 0, ledger.position)])
        heard_at = time.monotonic()
        while ledger.position < end:
            for offset, entry in self.follow(0.1):
                ledger.apply(offset, entry)
                heard_at = time.monotonic()
            self._check_silence(heard_at)
        return ledger

    def follow(self, timeout: float) -> list[tuple[int, Entry | None]]:
        """Return what has come since. An offset that holds nothing for this group has None."""
        found: list[tuple[int, Entry | None]] = []
        for message in self._heard(self._follower, timeout):
            if message.error() is None:
                found.append((message.offset() or 0, self._entry(message, is_new=True)))
            else:  # the end, which may lie past a transaction's marker
                found.append(((message.offset() or 0) - 1, None))
        return found

    def scan(self, scan: Scan) -> None:
        position = None
        with self._borrow() as seeker:
            while (wanted := scan.next_offset(position)) is not None:
                position = wanted
                for message in self._from(seeker, wanted):
                    offset = message.offset() or 0
                    scan.take(offset, self._entry(message), message)
                    if scan.next_offset(position := offset + 1) != position:
                        break
                else:
                    scan.finish()

    def close(self) -> None:
        self._is_closed = True
        self._follower.close()
        with self._seeking:
            if self._seeker is not None:
                self._seeker.close()

    def _latest_summary(self, start: int, end: int) -> Ledger | None:
        """Look back from the end, twice as far each time."""
        parts: defaultdict[tuple[int, str, int], dict[int, bytes]] = defaultdict(dict)
        span = _FIRST_SPAN
        while end > start:
            first = max(start, end - span)
            with self._borrow() as seeker:
                for message in self._from(seeker, first):
                    if (offset := message.offset() or 0) >= end:
                        break
                    entry = self._entry(message)
                    if isinstance(entry, Summary) and entry.part < entry.parts and entry.upto <= offset:
                        parts[entry.upto, entry.token, entry.parts][entry.part] = message.value() or b""
            for whole in sorted((each for each in parts if len(parts[each]) == each[2]), reverse=True):
                try:
                    return Ledger.of_summary(whole[0], parts.pop(whole).values())
                except TooNew as error:
                    where = f"the summary up to offset {whole[0]} of the park topic {self._topic!r}"
                    raise error.at(where, _START_AFRESH) from None
                except Malformed as error:
                    self._report_malformed(f"the summary up to offset {whole[0]}", error)
            end, span = first, 2 * span
        return None

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[Consumer]:
        with self._seeking:
            if self._is_closed:
                raise KafkaException(KafkaError(KafkaError._DESTROY))
            seeker = self._seeker = self._seeker or self._side.new_reader(_READING | _SEEKING)
            try:
                yield seeker
            finally:
                seeker.unassign()
                seeker.poll(0)  # frees what it had fetched ahead

    def _from(self, seeker: Consumer, start: int) -> Iterator[Message]:
        """Yield the records from `start` to the end."""
        seeker.assign([At(self._topic, 0, start)])
        heard_at = time.monotonic()
        while True:
            for message in self._heard(seeker, 0.1):
                if message.error() is not None:
                    return
                yield message
                heard_at = time.monotonic()
            self._check_silence(heard_at)

    def _heard(self, reader: Consumer, timeout: float) -> Iterator[Message]:
        """Yield records, and events of the end."""
        if (first := reader.poll(timeout)) is None:
            return
        for message in [first, *reader.consume(_MOST_READ, 0)]:
            if (error := message.error()) is None or error.code() == KafkaError._PARTITION_EOF:
                yield message
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise ParkTopicDamaged(
                    f"the park topic {self._topic!r} was cut, or deleted and made again, so parked records "
                    "may be lost. Start the consumer again to go on with what is left"
                )
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                problem = f"the park topic {self._topic!r} cannot be read: {error.str()}"
                failure = KafkaException(KafkaError(error.code(), problem))
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise failure
                self._report(failure)

    def _entry(self, message: Message, *, is_new: bool = False) -> Entry | None:
        try:
            return entry_in(self._group, message)
        except TooNew as error:
            where = f"offset {message.offset()} of the park topic {self._topic!r}"
            raise error.at(where, _START_AFRESH) from None
        except Malformed as error:
            if is_new:
                self._report_malformed(f"offset {message.offset()}", error)
            return None

    def _report_malformed(self, what: str, error: Malformed) -> None:
        """Ever more rarely, since another application may be writing to the topic."""
        self._malformed += 1
        if self._malformed <= _MOST_REPORTS or self._malformed.bit_count() == 1:
            problem = f"{what} of the park topic {self._topic!r} is passed over, since {error}"
            self._report(ParkTopicDamaged(f"{problem} ({self._malformed:,} so far)"))

    def _check_silence(self, since: float) -> None:
        if self._is_closed or time.monotonic() > since + 2 * TIMEOUT:
            raise topics.unavailable(f"the park topic {self._topic!r} gave nothing for {2 * TIMEOUT:.0f} s")


class ParkWriter:
    """Stores letters in the order given, in a thread of its own. One may be stored twice."""

    def __init__(self, config: Mapping[str, Any], topic: str, report: Report, on_refusal: Report) -> None:
        self._courier = Courier(config, "park", topic, _BATCHES, partition=0)
        self._report, self._on_refusal = report, on_refusal
        self._letters = SimpleQueue[Letter | None]()
        self._thread = threading.Thread(target=self._work, name="partitioners-park-writer", daemon=True)
        self._thread.start()

    def check_topic(self) -> None:
        self._courier.check_topic()

    def append(self, letter: Letter) -> None:
        self._letters.put(letter)

    def close(self) -> None:
        self._courier.is_cancelled = True
        self._letters.put(None)
        self._thread.join()
        self._courier.close()

    def _work(self) -> None:
        try:
            while not self._courier.is_cancelled:
                taken = [self._letters.get()]
                taken += [self._letters.get() for _ in range(min(self._letters.qsize(), _MOST_SENT))]
                self._store([letter for letter in taken if letter is not None])
        except Exception as error:
            self._on_refusal(error)

    def _store(self, letters: list[Letter]) -> None:
        """Whatever landed after a gap is void, so all is sent again from there."""
        courier = self._courier
        while letters := letters[courier.send_together(letters) :]:
            while not courier.is_cancelled and (error := courier.send(letters[0])) is not None:
                if error.code() in _PASSING:
                    self._report(courier.refusal(error))
                    time.sleep(retry.LONGEST_PAUSE)
                elif not courier.is_cancelled:
                    raise courier.refusal(error)
            letters = [] if courier.is_cancelled else letters[1:]
