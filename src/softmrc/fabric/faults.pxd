cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.randomness cimport RandomStream

cdef int _FEW, _PERIODS_KEPT

@cython.final
cdef class Fault:
    cdef readonly int64_t start, end, period, down_for
    cdef readonly double probability, factor
    cdef readonly bint met
    cdef public int number
    cdef public list changes

    cpdef bint is_active(self, int64_t time) noexcept
    cpdef bint is_down(self, int64_t time) except -1
    @cython.locals(wait=int64_t)
    cpdef int64_t next_link_change(self, int64_t time) except -1
    @cython.locals(periods=int64_t)
    cpdef int64_t next_felt_change(self, int64_t time, int64_t lull_end) except -1

@cython.final
cdef class Schedule:
    cdef list _faults, _spans, _starts, _outlasted_by, _found
    cdef int64_t _since, _until

    cpdef list at(self, int64_t time)
    @cython.locals(started=Py_ssize_t, index=Py_ssize_t, end=int64_t, places=list)
    cdef _find(self, int64_t time)

@cython.final
cdef class LinkFaults:
    cdef list _faults
    cdef Schedule _all, _outages, _slowings
    cdef RandomStream _random

    @cython.locals(fault=Fault, down=bint)
    cpdef bint is_down(self, int64_t time) except -1
    @cython.locals(fault=Fault, soonest=int64_t)
    cpdef int64_t next_link_change(self, int64_t time, int64_t lull_end) except -1
    @cython.locals(fault=Fault, factor=double)
    cpdef double rate_factor(self, int64_t time) except -1
    @cython.locals(fault=Fault)
    cpdef note_avoided(self, int64_t time)
    @cython.locals(fault=Fault, left=double, change=int64_t, needed=int64_t)
    cpdef int64_t finish_time(self, int64_t time, int64_t duration) except -1
    @cython.locals(fault=Fault, found=Fault)
    cpdef Fault culprit(self, int64_t time)
    cdef inline list _at(self, Schedule schedule, int64_t time)
