cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.fifo cimport Fifo

cdef int64_t _LOST, _ARRIVED, _FAST_RESENT, _RESENDS_SHIFT, _RESENDS, _SIZE_SHIFT, _EV_SHIFT, _BELOW_EV

@cython.final
cdef class Scoreboard:
    cdef public int64_t cack, bytes_in_flight
    cdef readonly int64_t next_psn, in_flight, lost
    cdef int64_t _kept_from, _lowest_lost, _oldest_original, _mask
    cdef Fifo _resent
    cdef object _storage  # what the ring is a view of
    cdef long long[::1] _ring

    cdef bint remembers(self, int64_t psn) noexcept
    cdef bint is_in_flight(self, int64_t psn) except -1
    cdef bint was_fast_resent(self, int64_t psn) except -1
    cdef int resends(self, int64_t psn) except -1
    cdef int64_t sent_at(self, int64_t psn) except? -1
    cdef int ev(self, int64_t psn) except -1
    cdef int only_ev(self, int64_t psn) except -2
    cdef int size(self, int64_t psn) except -1
    cdef record_new(self, int ev, int size, int64_t now)
    cdef record_resend(self, int64_t psn, int ev, int64_t now)
    cdef record_repeat(self, int64_t psn, int ev, int64_t now)
    cdef mark_lost(self, int64_t psn, bint fast)
    @cython.locals(fields=int64_t)
    cdef bint mark_arrived(self, int64_t psn) except -1
    cdef int64_t lowest_lost(self) except? -1
    cdef int64_t oldest_original(self) except? -1
    @cython.locals(psn=int64_t, oldest=int64_t)
    cdef int64_t oldest_sent_at(self) except? -1
    @cython.locals(place=Py_ssize_t, found=list)
    cdef list resent_before(self, int64_t cutoff)
    cdef bint _is_awaited(self, int64_t psn, int64_t sent_at) except -1
    cdef inline int64_t _fields(self, int64_t psn) except -1
    cdef inline _set_fields(self, int64_t psn, int64_t fields)
    cdef inline _stamp(self, int64_t psn, int64_t fields, int64_t ev, int64_t now)
    cdef _stamp_again(self, int64_t psn, int64_t fields, int ev, int64_t now)
    cdef _grow(self)
