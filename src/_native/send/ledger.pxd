cimport cython
from libc.stdint cimport int32_t, int64_t

from ..rules.spinlock cimport Spinlock


cdef extern from "send/ledger.h" nogil:
    ctypedef struct Flow "kp_flow":
        int64_t records, bytes

    ctypedef enum Stage "kp_stage":
        SENT "KP_SENT"
        ACKNOWLEDGED "KP_ACKNOWLEDGED"
        FAILED "KP_FAILED"

    ctypedef struct Outcome "kp_outcome":
        int64_t token, offset
        int error

    ctypedef struct RawWatch "kp_watch":
        bint keeps_successes
        Spinlock lock
        Outcome* outcomes
        size_t count

    ctypedef struct Watches "kp_watches":
        pass

    ctypedef struct RawLedger "kp_ledger":
        void* topic
        int64_t unseen, unseen_error
        Watches watches

    int64_t add "kp_add"(int64_t* counter, int64_t by)
    int64_t read "kp_read"(int64_t* counter)
    void write "kp_write"(int64_t* counter, int64_t value)
    Flow flow_of "kp_flow_of"(RawLedger*, int32_t partition, Stage)
    Flow unsettled "kp_unsettled"(RawLedger*, int32_t partition)
    int64_t total "kp_total"(RawLedger*, Stage)
    void give_up "kp_give_up"(Watches*, RawWatch*, int error)
    int64_t pending_in "kp_pending"(RawWatch*)


@cython.final
cdef class Ledger:
    cdef RawLedger* raw
    cdef object owner  # which frees `raw`


@cython.final
cdef class Watch:
    cdef RawWatch raw
    cdef Ledger ledger
