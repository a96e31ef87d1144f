cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport arithmetic, codes
from softmrc.protocol.context cimport QpContext
from softmrc.protocol.packet cimport Packet

@cython.final
cdef class ReversePaths:
    cdef QpContext _context
    cdef dict _proven, _probes
    cdef int64_t _probe_at, _duplicates_in_a_row
    cdef bint _learns

    cdef forget_time(self)
    cdef handle_request(self, bint duplicate, int64_t now)
    @cython.locals(ev=int)
    cdef handle_probe_answer(self, int identifier)
    @cython.locals(ev=int)
    cdef handle_own_sack(self, int64_t entropy, int64_t now)
    @cython.locals(ev=int, replies_lost=bint)
    cdef route(self, Packet reply)
    cdef _probe(self)
