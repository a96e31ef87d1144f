cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport arithmetic, codes
from softmrc.protocol.context cimport QpContext
from softmrc.protocol.packet cimport Packet
from softmrc.protocol.paths.base cimport PathPolicy
from softmrc.protocol.paths.path_set cimport PathSet
from softmrc.protocol.send.steering cimport Steering

@cython.final
cdef class Prober:
    cdef QpContext _context
    cdef PathSet _paths
    cdef Steering _steering
    cdef PathPolicy _policy
    cdef dict _probes
    cdef int _probe_id, _budget
    cdef int64_t _budget_until

    cdef probe_tail(self, bint first, int64_t now)
    cpdef send_due_probes(self, int64_t now)
    cdef tuple take_probe(self, int probe_id)
    cdef _send_probe(self, int ev, int64_t now)
