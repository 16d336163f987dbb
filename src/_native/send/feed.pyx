"""Queues a table's rows in order: without the GIL where no Python has to see them, else one by one."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..columns.rows cimport FIRST_HEADER, KEY, VALUE, Rows, read_row, time_of
from ..rules.fields cimport HEADER, JSON, Field, is_lacking
from ..rules.json_fields cimport JSON_ROOM, JsonScanner
from ..rules.layout cimport Layout
from ..rules.record cimport NEEDS_FIELD, NEEDS_PYTHON, NEEDS_ROUTE, SPREAD, Record, start_record
from ..rules.rule cimport Rule, decide, decide_routed
from ..rules.spans cimport Span, copy, view
from .link cimport Link, queue_direct
from .route cimport Route
from .sender cimport UNPLACED, Sender
from .window cimport FLIGHT_ROWS, NO_OUTCOME, Flight, Receipt, Window, has_seats

from confluent_kafka.cimpl import KafkaError, KafkaException

from ..rules.frames import KEY_SCHEMA_HEADER

cdef enum:
    # The most rows of a step that keeps the GIL. A failure or Ctrl-C is noticed between steps.
    SLOW_STEP = 128
    NO_COLUMN = -1


@cython.final
cdef class Feed:
    cdef Sender sender
    cdef Link link
    cdef Window window
    cdef object producer, topic
    cdef list header_names, encoded_names
    cdef Span* names  # by column, like `cells`
    cdef Span* cells  # of the row in hand
    cdef int width
    cdef Rows rows
    cdef int64_t position  # of the next row in `rows`
    cdef readonly int64_t sent  # and so the next row's number in the table
    cdef int64_t rerouted  # the last row that was refused for a stale route
    cdef Route route
    # The partition of a row that found no room. Placing it again would count it twice.
    cdef int kept
    cdef int[FLIGHT_ROWS] placed
    cdef uint8_t[JSON_ROOM] route_room, field_room

    def __cinit__(self, Sender sender not None, Window window not None, producer, topic, header_names):
        self.sender, self.link, self.window = sender, sender.outlet.link, window
        self.producer, self.topic, self.rerouted, self.kept = producer, topic, -1, UNPLACED
        self.header_names = list(header_names)
        self.encoded_names = [name.encode() for name in self.header_names]
        self.width = FIRST_HEADER + len(self.header_names)
        self.cells = <Span*>PyMem_Malloc(2 * self.width * sizeof(Span))
        if self.cells == NULL:
            raise MemoryError
        self.names = self.cells + self.width
        for header in range(self.width - FIRST_HEADER):
            view(self.encoded_names[header], &self.names[FIRST_HEADER + header])

    def __dealloc__(self):
        PyMem_Free(self.cells)

    def load(self, Rows rows not None):
        if rows.width != self.width:
            raise ValueError("the rows have other headers than the feed")
        self.rows, self.position = rows, 0

    @property
    def has_rows(self):
        return self.rows is not None and self.position < self.rows.length

    def find_route(self):
        """Wait for the topic's partition count, if it is not known."""
        cdef Route route = self.sender.route(self.topic)
        if route is not self.route:
            self.route, self.kept = route, UNPLACED

    def step(self):
        """Queue some rows, and return False if the next has to wait for room. Raise if it cannot be sent."""
        self.sender.users.refuse_unless_open()
        self.find_route()
        cdef Flight flight = self.window.boarding(self.route.ledger)
        if flight is None or not self.has_rows:
            return False
        try:
            if not self.queue_directly(flight):
                self.queue_singly(flight)
        except BufferError:
            if self.row_size() > self.sender.switch.room.most_bytes:
                raise BufferError("the row is larger than queue.buffering.max.kbytes. Raise that") from None
            return False
        except KafkaException as error:
            if not self.reroute(error):
                raise
        return True

    cdef bint reroute(self, error) except -1:
        """Drop the route if the refusal shows it to be stale, and say whether the row gets another try."""
        is_first, self.rerouted = self.rerouted != self.sent, self.sent
        if not (is_first and error.args and isinstance(error.args[0], KafkaError)):
            return False
        return self.sender.watcher.withdraw(self.topic, self.route, error.args[0])

    cdef bint queue_directly(self, Flight flight) except -1:
        """Return False if the next row needs the GIL."""
        cdef Route route = self.route
        if route.key_refusal is not None or not self.sender.outlet.goes_direct:
            return False
        if route.rule.frames is not None and KEY_SCHEMA_HEADER in self.header_names:
            return False
        if not route.passage.enter(route.edition):
            return False
        try:
            return self.queue_run(flight)
        finally:
            route.passage.leave()

    cdef bint queue_run(self, Flight flight) except -1:
        """Queue rows without the GIL. Return False if it stopped at one that needs it."""
        cdef Rule rule = self.route.rule
        cdef int partitions = rule.count_in_use(self.route.partitions), error = 0, partition = 0, count = 0
        cdef int route_at = self.column_of(rule.route), field_at = self.column_of(rule.key_rule.field)
        cdef Layout layout = rule.layout_for(partitions)
        cdef Span leaderless = self.route.leaderless
        cdef Record record
        cdef uint64_t turns = 0
        cdef bint takes_turn, is_marked = False
        cdef Span marked
        _marked = view(self.route.passage.marks(), &marked)
        thread = self.sender.users.enter()
        with nogil:
            while self.position < self.rows.length and has_seats(flight):
                partition = self.kept
                if not read_row(self.rows, self.position, self.cells):
                    partition = NEEDS_PYTHON
                elif partition == UNPLACED:
                    start_record(&record, self.cells[KEY], partitions, <PyObject*>layout, leaderless)
                    partition = self.choose(rule, &record, route_at, field_at)
                takes_turn = partition == SPREAD
                if takes_turn:
                    turns = rule.keyless.turns_taken
                    partition = rule.keyless.spread(&record, self.cells[KEY].size + self.cells[VALUE].size)
                if partition < 0:
                    break
                is_marked = partition < marked.size and marked.data[partition]
                if not is_marked:
                    error = self.queue_cells(flight, partition)
                if error or is_marked:
                    self.kept = UNPLACED if takes_turn and rule.keyless.give_back(turns) else partition
                    break
                self.route.count_key(self.cells[KEY])
                self.placed[count] = partition
                count += 1
                self.advance(flight)
        self.sender.users.leave(thread)
        for row in range(count):
            self.route.tally.add(self.placed[row], 1)
        if error:
            raise self.link.refusal(error)
        return partition >= 0 and not is_marked

    cdef int column_of(self, Field field) except -2:
        """Return the column of the header or the JSON that a field reads."""
        if field is not None and field.kind == JSON:
            return VALUE
        if field is None or field.kind != HEADER or field.argument not in self.header_names:
            return NO_COLUMN
        return FIRST_HEADER + self.header_names.index(field.argument)

    cdef inline int choose(self, Rule rule, Record* record, int route_at, int field_at) noexcept nogil:
        """As `decide`, but a field that is a header or in JSON needs no Python here."""
        cdef Span key = self.cells[KEY]
        cdef int step = decide(rule, key, record)
        if step == NEEDS_ROUTE and self.find(rule.route, route_at, self.route_room, &record.routed):
            step = decide_routed(rule, key, record)
        if step == NEEDS_FIELD and self.find(rule.key_rule.field, field_at, self.field_room, &record.field):
            record.has_field = True
            step = decide_routed(rule, key, record)
        return step

    cdef inline bint find(self, Field field, int column, uint8_t* room, Span* found) noexcept nogil:
        if column == NO_COLUMN:
            return False
        if column != VALUE:
            found[0] = self.cells[column]
        elif not (<JsonScanner>field.argument).scan(self.cells[VALUE], room, found):
            return False
        return not is_lacking(self.cells[KEY], found[0])

    cdef inline int queue_cells(self, Flight flight, int partition) noexcept nogil:
        cdef void* headers = NULL
        cdef int column
        if self.width > FIRST_HEADER:
            headers = self.link.rd.headers_new(self.width - FIRST_HEADER)
            for column in range(FIRST_HEADER, self.width):
                self.link.rd.header_add(
                    headers, <const char*>self.names[column].data, self.names[column].size,
                    self.cells[column].data, self.cells[column].size,
                )
        self.link.watch_next(flight.watch, self.sent)
        cdef int error = queue_direct(
            self.link, self.route.ledger, partition, self.cells[KEY], self.cells[VALUE],
            time_of(self.rows, self.position), headers,
        )
        if not self.link.stop_watching_next() and not error:  # for lack of memory
            with gil:
                self.window.failures.append((self.sent, NO_OUTCOME))
        return error

    cdef int queue_singly(self, Flight flight) except -1:
        cdef int column
        for _ in range(SLOW_STEP):
            if self.position == self.rows.length or not has_seats(flight) or self.window.failures:
                break
            if not read_row(self.rows, self.position, self.cells):
                raise ValueError(f"an Arrow column has a bad offset or index at row {self.sent}")
            headers = None if self.width == FIRST_HEADER else [
                (self.header_names[column - FIRST_HEADER], copy(self.cells[column]))
                for column in range(FIRST_HEADER, self.width)
            ]
            self.queue_objects(flight, copy(self.cells[KEY]), copy(self.cells[VALUE]), headers)
            self.find_route()
        return 0

    cdef int queue_objects(self, Flight flight, key, value, headers) except -1:
        cdef Route route = self.route
        cdef uint64_t turns = route.rule.keyless.turns_taken
        cdef bint takes_turn = False
        if route.passage.enter(route.edition):
            try:
                if self.kept == UNPLACED:
                    self.kept = route.place(key, value, headers)
                takes_turn = route.rule.keyless.turns_taken != turns
                if not route.passage.is_marked(self.kept):
                    return self.queue_watched(flight, key, value, headers)
            finally:
                route.passage.leave()
                if takes_turn and self.kept != UNPLACED and route.rule.keyless.give_back(turns):
                    self.kept = UNPLACED
        return self.divert(flight, key, value, headers)

    cdef int queue_watched(self, Flight flight, key, value, headers) except -1:
        cdef int partition = self.kept
        timestamp = time_of(self.rows, self.position) or None
        self.link.watch_next(flight.watch, self.sent)
        try:
            self.sender.forward(
                self.producer, self.route.ledger, self.topic, value, key, partition, None, timestamp, headers
            )
        except BaseException as error:
            if self.link.stop_watching_next() and not isinstance(error, (BufferError, KafkaException)):
                self.lose_track(flight)
            raise
        if not self.link.stop_watching_next():  # a wrapper kept it from librdkafka
            self.window.failures.append((self.sent, NO_OUTCOME))
        self.route.count_key(self.cells[KEY])
        self.advance(flight)
        return self.route.tally.add(partition, 1)

    cdef int divert(self, Flight flight, key, value, headers) except -1:
        cdef Sender sender = self.sender
        timestamp = time_of(self.rows, self.position) or None
        cdef Receipt receipt = Receipt(
            self.window, flight, self.sent, sender.users, sender.events.default_callback
        )
        producer, topic = self.producer, self.topic
        try:
            sender.divert(
                producer, self.route, self.kept, None, topic, value, key, receipt, timestamp, headers
            )
        except BaseException as error:
            receipt.void()
            if not isinstance(error, (BufferError, KafkaException, ValueError)):
                self.lose_track(flight)
            raise
        self.advance(flight)
        return 0

    cdef int lose_track(self, Flight flight) except -1:
        """The row in hand may have been queued."""
        self.window.failures.append((self.sent, NO_OUTCOME))
        self.advance(flight)
        return 0

    cdef inline void advance(self, Flight flight) noexcept nogil:
        flight.rows += 1
        flight.size += self.row_size()
        self.position += 1
        self.sent += 1
        self.kept = UNPLACED

    cdef inline Py_ssize_t row_size(self) noexcept nogil:
        cdef Py_ssize_t size = self.cells[KEY].size + self.cells[VALUE].size
        cdef int column
        for column in range(FIRST_HEADER, self.width):
            size += self.names[column].size + self.cells[column].size
        return size
