cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport arithmetic, codes

cdef double _LEAST_SHARE, _CUT, _GROWTH, _WEIGHT

@cython.final
cdef class PlaneShares:
    cdef readonly int64_t limited
    cdef public int64_t in_use
    cdef int _planes
    cdef int64_t _round_trip, _review_at, _sent, _sampled
    cdef double _total
    cdef double[codes.MAX_PLANES] _rtts, _shares, _next_turn

    cpdef note_rtt(self, int plane, int64_t rtt, int64_t now)
    cpdef note_sent(self, int plane)
    @cython.locals(mask=int64_t, plane=int)
    cpdef int64_t held_back(self) except -1
    @cython.locals(best=double, largest=double, plane=int)
    cdef _review(self)
