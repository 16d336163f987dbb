"""Who is using a producer's handle, and who still may. After a fork or a close, a call on it would crash."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from .ledger cimport add, read, write


cdef extern from "send/forks.h":
    unsigned forks "kp_forks"
    void count_forks "kp_count_forks"()

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define KP_HAS_GIL 0
    #else
    #define KP_HAS_GIL 1
    #endif
    """
    const bint HAS_GIL "KP_HAS_GIL"

count_forks()


cpdef enum Phase:
    OPEN
    DRAINING  # only callbacks may produce
    SEALED  # and no thread may begin a call
    EXPIRED  # and not even a callback may produce
    CLOSED


@cython.final
cdef class Users:
    def __cinit__(self):
        self.forks_at_start, self.threads = forks, []

    @property
    def is_forked(self):
        return self.forks_at_start != forks

    @property
    def count(self):
        return len(self.threads) + read(&self.sending)

    @property
    def current(self):
        return Phase(read(&self.phase))

    def move_to(self, Phase phase):
        write(&self.phase, phase)

    cpdef int refuse_after_fork(self) except -1:
        if self.forks_at_start != forks:
            raise RuntimeError(
                "this Producer was created before fork(), and its threads exist only in the parent. "
                "Create a Producer in each child process, after the fork"
            )
        return 0

    cpdef int refuse_unless_open(self) except -1:
        cdef int64_t phase = read(&self.phase)
        self.refuse_after_fork()
        if phase != OPEN and (phase >= EXPIRED or not self.is_here()):
            raise closed()
        return 0

    cpdef bint is_here(self) except -1:
        """Whether this thread is inside a call on the handle, and so in one of its callbacks."""
        return PyThread_get_thread_ident() in self.threads

    cdef bint is_sealed(self) noexcept:
        return read(&self.phase) >= SEALED

    cdef int begin_send(self) except -1:
        """For a call that keeps the GIL. Placing its record may have taken any time."""
        if not HAS_GIL:
            add(&self.sending, 1)
        if self.is_sealed() and (read(&self.phase) >= EXPIRED or not self.is_here()):
            self.end_send()
            raise closed()
        return 0

    cdef void end_send(self) noexcept:
        if not HAS_GIL:
            add(&self.sending, -1)

    cdef object enter(self):
        """Count this thread among those that `close` waits for, and return what `leave` takes."""
        self.refuse_after_fork()
        cdef object thread = PyThread_get_thread_ident()
        # Counted first, so that either `close` sees the thread or the thread sees the seal.
        self.threads.append(thread)
        if self.is_sealed() and self.threads.count(thread) == 1:
            self.threads.remove(thread)
            raise closed()
        return thread

    cdef int leave(self, thread) except -1:
        self.threads.remove(thread)
        return 0

    def use(self, call, *arguments):
        """Make a call that needs the handle."""
        thread = self.enter()
        try:
            return call(*arguments)
        finally:
            self.leave(thread)

    def unless_closed(self, call, producer):
        """Return what a call that keeps the GIL gives, or 0 once the handle is being destroyed."""
        if not HAS_GIL:
            add(&self.sending, 1)
        try:
            return 0 if read(&self.phase) == CLOSED else call(producer)
        finally:
            self.end_send()

    def take_over(self, call):
        """As `use`, for the thread that closes the handle, which no seal keeps out."""
        cdef object thread = PyThread_get_thread_ident()
        self.threads.append(thread)
        try:
            return call()
        finally:
            self.leave(thread)


cdef object closed():
    return RuntimeError("Producer has been closed")
