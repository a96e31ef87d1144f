cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.feedback cimport Feedback
from softmrc.protocol.paths.base cimport PathPolicy
from softmrc.protocol.paths.ev_table cimport EvTable
from softmrc.protocol.paths.path_set cimport PathSet

cdef class ProbingPolicy(PathPolicy):
    cdef readonly EvTable table
    cdef int64_t _longest_wait, _last_wait
    cdef list _probe_queue
    cdef dict _probe_due

    cpdef int choose_ev(self, int plane, int64_t now) except? -2
    cpdef on_ack(self, Feedback feedback)
    cpdef on_trim(self, Feedback feedback)
    cpdef on_denial(self, int ev, bint denied)
    @cython.locals(due=int64_t, ev=int, wait=int64_t, crept=int64_t)
    cpdef int poll_probe(self, int64_t now) except? -2
    cdef _retire(self, int ev, int64_t probe_at, int64_t wait)
    cdef _restore(self, int ev, bint marked)
    cdef _schedule_probe(self, int ev, int64_t due, int64_t wait)
