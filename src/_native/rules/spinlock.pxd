cdef extern from "kernels/spinlock.h" nogil:
    ctypedef int Spinlock "kp_spinlock"
    void lock "kp_lock"(Spinlock* spinlock)
    void unlock "kp_unlock"(Spinlock* spinlock)
