from libc.stdint cimport int64_t
from softmrc.protocol.paths.path_set cimport PathSet

cdef class PrunedPaths(PathSet):
    cdef readonly list unusable
    cdef object _open_planes, _values

    cpdef int64_t entropy(self, int ev) except -1
