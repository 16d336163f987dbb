cdef extern from "schedule/guard.h":
    ctypedef struct Guard "kp_guard":
        pass

    void enter "kp_enter"(Guard*)
    void leave "kp_leave"(Guard*)
