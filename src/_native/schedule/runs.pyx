"""The two loops that every ordinary record goes through: into the scheduler, and through the handler."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ..send.passage cimport coarse_seconds
from .messages cimport get, new_entry
from .queues cimport Entry, Job, Queue
from .scheduler cimport Scheduler

from confluent_kafka.cimpl import Message


def add_run(
    Scheduler scheduler not None, Queue queue not None, list messages not None, Py_ssize_t start,
    int64_t position, double limit, leader_epoch, bint by_key, frozenset special not None,
):
    """Add the messages from `start` on, for as long as they are ordinary records of its partition.

    Those lie from `position` up to `limit`, have this leader epoch, and have none of the `special` headers.
    Return where it stopped, and the offset after the last one added.
    """
    cdef Py_ssize_t place = start
    cdef int64_t offset
    cdef double now = coarse_seconds()
    cdef Entry entry
    topic, number = messages[start].topic(), messages[start].partition()
    while place < len(messages):
        message = messages[place]
        if type(message) is not Message or get.error(message, NULL) is not None:
            break
        if not (same(get.partition(message, NULL), number) and same(get.topic(message, NULL), topic)):
            break
        offset = get.offset(message, NULL)
        if not (position <= offset < limit and same(get.leader_epoch(message, NULL), leader_epoch)):
            break
        entry = new_entry(message, offset, now)
        if entry.headers is not None and has_any(entry.headers, special):
            break
        entry.lane = entry.key if by_key else None
        scheduler.add_entry(queue, entry)
        place, position = place + 1, offset + 1
    return place, position


cdef inline bint same(one, other) except -1:
    if <PyObject*>one == <PyObject*>other:
        return True
    return <str>one == <str>other if type(one) is str and type(other) is str else one == other


cdef bint has_any(tuple headers, frozenset names) except -1:
    for header in headers:
        if (<tuple>header)[0] in names:
            return True
    return False


def run_shift(Scheduler scheduler not None, handler, attempt, on_result, on_failure, wake):
    """Run jobs until there is none, and return True; or return False after one that was overdue.

    `handler` takes a message or a batch of them, and is None if every job has to go to `attempt`.
    """
    cdef Job job = scheduler.take(wake)
    while job is not None:
        try:
            if handler is None or is_flawed(job):
                result = attempt(job)
            else:
                result = handler(job.entry.message if job.batch is None else job.messages)
            if result is not None:
                on_result(result)
        except BaseException as error:
            on_failure(job, error)
        else:
            scheduler.finish(job)
        if job.is_overdue:
            scheduler.rouse()
            return False
        job = result = None  # or a worker would keep its last record while it waits
        job = scheduler.take(wake)
    return True


cdef inline bint is_flawed(Job job) noexcept:
    if job.batch is not None:
        for entry in job.batch:
            if (<Entry>entry).flaw is not None:
                return True
    return job.entry.flaw is not None
