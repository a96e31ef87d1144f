cimport cython
from libc.stdint cimport int64_t
from softmrc.engines.packet.kernel cimport hints
from softmrc.protocol cimport codes
from softmrc.protocol.packet cimport Packet

cdef Py_ssize_t _BLOCK_BITS

cdef class Zone

cdef class Node:
    cdef Packet inbox

    cdef int64_t advance(self, Zone zone, int64_t end) except -1
    cdef void prefetch(self) noexcept
    cdef note_footprint(self, bytearray notes)

@cython.final
cdef class Stage:
    cdef readonly int first_port
    cdef readonly object port_profile
    cdef readonly int64_t lag
    cdef int64_t first_arrival
    cdef readonly list coming, nodes
    cdef Py_ssize_t cold
    cdef bytearray footprint
    cdef long long[::1] due, block_due

    cdef post(self, int slot, Packet packet)
    cpdef void wake(self, Py_ssize_t slot, int64_t time) noexcept
    @cython.locals(soonest=int64_t, block=Py_ssize_t)
    cdef int64_t next_due(self) noexcept

@cython.final
cdef class Zone:
    cdef readonly int number, first_gpu
    cdef readonly Stage entry, downlinks, nics, exit
    cdef public dict faults
    cdef readonly list stages
