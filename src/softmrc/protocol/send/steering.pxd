cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport arithmetic, codes
from softmrc.protocol.context cimport QpContext
from softmrc.protocol.paths.base cimport PathPolicy
from softmrc.protocol.paths.path_set cimport PathSet

@cython.final
cdef class Steering:
    cdef readonly PathPolicy policy
    cdef QpContext _context
    cdef PathSet _paths
    cdef int _burst_ev, _burst_left

    @cython.locals(plane=int)
    cdef int choose(self, int64_t free, int failed_ev, int64_t now) except? -2
    @cython.locals(stays=bint)
    cdef int choose_in_burst(self, int64_t free, int64_t now) except? -2
    cdef inline _check_plane(self, int plane, int64_t free)
    cdef check_ev(self, int ev)
