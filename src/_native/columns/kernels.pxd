from ..rules.batch cimport Kernels


cdef const Kernels* current() noexcept
