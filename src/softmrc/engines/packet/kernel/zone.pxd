cimport cython
from softmrc.engines.packet.kernel.stage cimport Stage

@cython.final
cdef class Zone:
    cdef readonly int number, first_gpu
    cdef readonly Stage entry, downlinks, nics, exit
    cdef public dict faults
    cdef readonly list stages
