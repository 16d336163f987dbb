"""Chooses the kernels that this processor runs fastest."""

cdef extern from "kernels/kernels.h":
    enum:
        MOST_KERNELS "KP_MOST_KERNELS"
    int list_usable "kp_usable_kernels"(const Kernels** usable)

ctypedef const Kernels* KernelsPointer
cdef KernelsPointer[MOST_KERNELS] usable
cdef int usable_count = list_usable(usable)
cdef int chosen = usable_count - 1


cdef const Kernels* current() noexcept:
    return usable[chosen]


def names():
    """Return the kernels that this processor can run. The last is the default."""
    return [usable[position].name.decode() for position in range(usable_count)]


def use(str name):
    """Switch kernels, for tests and benchmarks."""
    global chosen
    chosen = names().index(name)
