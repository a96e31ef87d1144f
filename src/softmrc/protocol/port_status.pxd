cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport arithmetic, codes
from softmrc.protocol.context cimport QpContext

cdef int64_t _REPEAT_ROUND_TRIPS, _REPEATS_TO_FORGET, _ALL_PORTS

@cython.final
cdef class PortStatus:
    cdef readonly int64_t review_at
    cdef QpContext _context
    cdef int64_t _told, _tell_at, _peer_ports, _forget_at

    cdef handle_update(self, int64_t local_ports, int64_t peer_ports, int64_t now)
    @cython.locals(all_ports=int64_t)
    cdef review(self, int64_t local_ports, int64_t now)
    @cython.locals(plane=int)
    cdef _tell(self, int64_t local_ports, int64_t now)
