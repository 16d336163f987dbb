"""Decides which records may run now. Workers take jobs and give them back themselves, with no hand-off.

Nothing under the guard runs Python code or makes an object that could start a garbage collection.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdlib cimport qsort

from ..send.passage cimport coarse_seconds
from .guard cimport enter, leave
from .messages cimport new_entry


cdef extern from "Python.h":
    PyObject** PySequence_Fast_ITEMS(object items)

cdef enum:
    LONGEST_DIVERSION = 1000

# Under a limit, the starts that were missed in this many seconds can be made up.
cdef double CATCH_UP = 0.03


cdef int by_offset(const void* one, const void* other) noexcept nogil:
    cdef int64_t first = (<Entry>(<PyObject**>one)[0]).offset, second = (<Entry>(<PyObject**>other)[0]).offset
    return (first > second) - (first < second)


@cython.final
cdef class Scheduler:
    def __cinit__(self, batch_size=None, *, double batch_wait=0, max_rate=None, bint commits_first=False):
        """With `commits_first`, workers get only what is `hand`ed, which `claim` counts as finished."""
        self.batch_size, self.batch_wait, self.commits_first = batch_size or 0, batch_wait, commits_first
        self.spacing = 1 / <double>max_rate if max_rate else 0
        self.good_until, self.permits = INFINITY, -1
        self.idle, self.diverted, self.handed = [], [], []

    def add(self, Queue queue not None, int64_t offset, message, lane, flaw=None):
        cdef Entry entry = new_entry(message, offset, coarse_seconds())
        entry.lane, entry.flaw = lane, flaw
        self.add_entry(queue, entry)

    cdef int add_entry(self, Queue queue, Entry entry) except -1:
        enter(&self.guard)
        cdef Py_ssize_t records = queue.records, size = queue.bytes
        try:
            if not queue.is_dropped:
                queue.add(entry)
        finally:
            self.records += queue.records - records
            self.bytes += queue.bytes - size
            self.give_turn(queue)
            leave(&self.guard)
        return 0

    def skip_to(self, Queue queue not None, int64_t offset):
        """Nothing more will be added before `offset`."""
        enter(&self.guard)
        try:
            queue.fetched_to = offset
            self.refill(queue)
        finally:
            leave(&self.guard)

    cpdef Job take(self, wake):
        """Return a job. If there is none, `wake` will be called once, in any thread, when there may be."""
        cdef Job job = self.next_job() if not self.commits_first else None
        if job is None:
            enter(&self.guard)
            try:
                if self.handed:
                    job = self.handed.pop(0)
                    job.started_at = coarse_seconds()
                elif wake is not None:
                    self.idle.append(wake)
            finally:
                leave(&self.guard)
        if job is not None and self.idle and not self.is_rousing:
            self.rouse()
        return job

    def claim(self):
        """Return a job for `hand`, or None."""
        return self.next_job()

    def hand(self, Job job not None):
        self.handed.append(job)

    cpdef int rouse(self) except -1:
        """Wake a worker if there is work. One at a time: it wakes the next if there is more."""
        wake = None
        enter(&self.guard)
        cdef bint has_work = self.turns and not self.commits_first and self.may_start(coarse_seconds())
        if self.idle and not self.is_rousing and (has_work or self.handed):
            wake, self.is_rousing = self.idle.pop(), True
        leave(&self.guard)
        if wake is not None:
            wake()
        return 0

    def on_woken(self):
        self.is_rousing = False

    cpdef int finish(self, Job job, bint is_set_aside=False) except -1:
        """Take back a job whose records are all done."""
        enter(&self.guard)
        try:
            if job.batch is None:
                self.settle(job, job.entry, is_set_aside)
            else:
                for entry in job.batch:
                    self.settle(job, <Entry>entry, is_set_aside)
            if not is_set_aside:
                self.latest_success = max(self.latest_success, job.serial)
            self.check_in(job)
            if job.queue.first_overflow is not None:
                self.refill(job.queue)
            self.give_turn(job.queue)
        finally:
            leave(&self.guard)
        if self.on_finish is not None:
            self.on_finish()
        return 0

    def on_failed(self, Job job not None):
        """Its handler has ended. It stays out until `finish` or `rest`."""
        job.is_running = False

    def rest(self, Job job not None):
        """Take back a job that is not done. Its lanes wait for `put_back`."""
        enter(&self.guard)
        try:
            self.check_in(job)
        finally:
            leave(&self.guard)

    def put_back(self, Job job not None):
        cdef list entries = job.entries
        enter(&self.guard)
        for entry in entries:
            if (<Entry>entry).leads and not job.queue.is_dropped:
                job.queue.offer(<Entry>entry)
        self.give_turn(job.queue)
        leave(&self.guard)

    def take_diverted(self):
        """Return the jobs of the lanes in their queues' `diverted`, which no worker gets."""
        cdef list fresh = []
        enter(&self.guard)
        taken, self.diverted = self.diverted, fresh
        leave(&self.guard)
        return taken

    def jobs(self):
        """Return those that are out, the oldest first."""
        cdef list found = []
        enter(&self.guard)
        cdef Job job = self.newest_out
        try:
            while job is not None:
                found.append(job)
                job = job.older
        finally:
            leave(&self.guard)
        return found[::-1]

    def close(self, Queue queue not None):
        """Start no more of its records. From now on its `running` only falls."""
        enter(&self.guard)
        queue.is_open = False
        leave(&self.guard)

    def drop(self, Queue queue not None):
        """Forget a partition. Its jobs that are out still have to be given back."""
        cdef dict fresh = {}
        enter(&self.guard)
        _freed_later = queue.first_ready
        _overflow, _lanes, queue.lanes = queue.first_overflow, queue.lanes, fresh
        self.records -= queue.records
        self.bytes -= queue.bytes
        queue.clear()
        leave(&self.guard)

    def succeed(self, Queue queue not None, Job straggler not None):
        """Make the lanes of a job that outlasted its assignment wait for it in the partition's new queue."""
        cdef Entry stand_in
        cdef list heirs = []
        for lane in {(<Entry>entry).lane for entry in straggler.entries}:
            stand_in = Entry.__new__(Entry)
            stand_in.lane = lane
            heirs.append((queue, stand_in))
        cdef list all_heirs = heirs + (straggler.heirs or [])
        enter(&self.guard)
        try:
            if straggler.is_out:
                straggler.heirs = all_heirs
                for heir in heirs:
                    stand_in = <Entry>(<tuple>heir)[1]
                    queue.lanes[stand_in.lane] = stand_in
        finally:
            leave(&self.guard)

    cdef Job next_job(self):
        cdef double now = coarse_seconds()
        cdef Queue queue
        cdef Job job = None
        cdef list batch = None
        cdef Py_ssize_t passed = 0
        cdef bint is_diverted
        while job is None and passed < self.turns:
            if batch is None and (self.batch_size or self.first_turn is None or self.first_turn.diverted):
                batch = []
            enter(&self.guard)
            try:
                if not (self.turns and self.may_start(now)):
                    return None
                queue = self.first_turn
                if not queue.is_open or queue.first_ready is None:
                    self.pop_turn()
                    continue
                if self.prefers_newest:
                    queue.bring_newest_forward()
                is_diverted = queue.is_diverted(queue.first_ready)
                if is_diverted and batch is None:  # since the look above
                    continue
                if not (is_diverted or self.is_due(queue, now)):
                    self.give_turn(self.pop_turn())
                    passed += 1
                    continue
                job = Job.__new__(Job)
                job.queue, job.started_at, job.is_running = queue, now, not is_diverted
                job.entry = queue.pop_ready()
                job.serial = self.latest_job = self.latest_job + 1
                if is_diverted or self.batch_size:
                    job.batch, batch = batch, None
                    self.fill(job, LONGEST_DIVERSION if is_diverted else self.batch_size, not is_diverted)
                self.check_out(job)
                if self.turns > 1 or queue.first_ready is None:
                    self.give_turn(self.pop_turn())
                if is_diverted:
                    self.diverted.append(job)
                    job = None
            finally:
                leave(&self.guard)
        return job

    cdef bint may_start(self, double now) noexcept:
        if self.is_paused or self.is_held or self.is_swamped or self.permits == 0:
            return False
        return self.next_start <= now < self.good_until

    cdef bint is_due(self, Queue queue, double now) noexcept:
        """A batch that is not full may wait for more."""
        if not self.batch_wait or queue.first_ready.runs_alone:
            return True
        return queue.records - queue.taken >= self.batch_size or (
            now >= queue.first_ready.arrived_at + self.batch_wait
        )

    cdef int fill(self, Job job, Py_ssize_t room, bint spans_lanes) except -1:
        cdef Queue queue = job.queue
        cdef Entry entry = job.entry
        cdef list batch = job.batch
        cdef bint is_sorted = True
        cdef int64_t last = -1
        while True:
            batch.append(entry)
            is_sorted &= entry.offset > last
            entry.job, last = job.serial, entry.offset
            if len(batch) == room or (spans_lanes and entry.runs_alone):
                break
            entry = entry.follower
            if entry is None or (spans_lanes and entry.runs_alone):
                entry = queue.first_ready
                if not spans_lanes or entry is None or entry.runs_alone or queue.is_diverted(entry):
                    break
                queue.pop_ready()
        if not is_sorted:
            qsort(PySequence_Fast_ITEMS(batch), len(batch), sizeof(PyObject*), by_offset)
            job.entry = <Entry>PyList_GET_ITEM(batch, 0)
        return 0

    cdef void give_turn(self, Queue queue) noexcept:
        if queue.has_turn or queue.first_ready is None or not queue.is_open:
            return
        if self.turns:
            self.last_turn.next_turn = queue
        else:
            self.first_turn = queue
        self.last_turn, queue.has_turn = queue, True
        self.turns += 1

    cdef Queue pop_turn(self):
        cdef Queue queue = self.first_turn
        self.first_turn, queue.next_turn, queue.has_turn = queue.next_turn, None, False
        self.turns -= 1
        if not self.turns:
            self.last_turn = None
        return queue

    cdef int check_out(self, Job job) except -1:
        cdef Py_ssize_t count = 1 if job.batch is None else len(job.batch)
        job.older, job.is_out, self.newest_out = self.newest_out, True, job
        if job.older is not None:
            job.older.newer = <PyObject*>job
        self.jobs_out += 1
        job.queue.running += 1
        job.queue.taken += count
        if not job.is_running:
            return 0
        self.permits -= self.permits > 0
        if self.spacing:
            self.next_start = max(self.next_start, job.started_at - CATCH_UP) + count * self.spacing
        if self.commits_first:
            for place in range(count):
                pass_once(job.queue, job.entry if job.batch is None else <Entry>job.batch[place])
        return 0

    cdef int check_in(self, Job job) except -1:
        if not job.is_out:
            raise RuntimeError("the job has been given back already")
        if job.older is not None:
            job.older.newer = job.newer
        if job.newer == NULL:
            self.newest_out = job.older
        else:
            (<Job>job.newer).older = job.older
        job.older, job.newer, job.is_out, job.is_running = None, NULL, False, False
        self.jobs_out -= 1
        job.queue.running -= 1
        job.queue.taken -= 1 if job.batch is None else len(job.batch)
        cdef Queue heir
        if job.heirs is not None:
            for each in job.heirs:
                heir = <Queue>(<tuple>each)[0]
                if not heir.is_dropped:
                    heir.release(<Entry>(<tuple>each)[1], -1)
                    self.give_turn(heir)
        return 0

    cdef int settle(self, Job job, Entry entry, bint is_set_aside) except -1:
        cdef Queue queue = job.queue
        if not job.is_out:
            raise RuntimeError("the job has been given back already")
        if queue.is_dropped:  # its next owner will run it again
            return 0
        self.set_aside += is_set_aside
        self.handled += not is_set_aside
        self.recovered += entry.tries and not is_set_aside
        pass_once(queue, entry)
        queue.records -= 1
        queue.bytes -= entry.size
        self.records -= 1
        self.bytes -= entry.size
        return queue.release(entry, job.serial)

    cdef int refill(self, Queue queue) except -1:
        cdef Py_ssize_t records = queue.records, size = queue.bytes
        if not queue.is_dropped:
            queue.refill()
        self.records += queue.records - records
        self.bytes += queue.bytes - size
        self.give_turn(queue)
        return 0


cdef inline void pass_once(Queue queue, Entry entry) noexcept:
    """Tell the tracker that an entry is finished, unless it has been told."""
    if entry.ticket:
        queue.tracker.finish(entry.ticket)
        entry.ticket = 0
