cimport cython
from libc.stdint cimport int64_t
from softmrc.engines.packet.kernel cimport hints
from softmrc.engines.packet.kernel.builder cimport Builder
from softmrc.engines.packet.kernel.zone cimport Node, Stage, Zone
from softmrc.protocol cimport codes
from softmrc.protocol.packet cimport Packet

cdef int _FEW, _AHEAD, _PACKETS_IN_CACHE, _LATER

@cython.final
cdef class Sorter:
    cdef Builder _builder
    cdef int[::1] _stretches, _places, _order

    @cython.locals(packets=list, place=Py_ssize_t)
    cdef deliver(self, Zone zone, Stage stage, int64_t end)
    @cython.locals(packets=list, packet=Packet, position=Py_ssize_t)
    cdef _deliver_few(self, Zone zone, Stage stage, int64_t end)
    @cython.locals(node=Node)
    cdef inline _put_in_inbox(self, Zone zone, Stage stage, Packet packet)
    @cython.locals(packets=list, later=list, packet=Packet, position=Py_ssize_t, stretch=Py_ssize_t, arrived=int, scale=double)
    cdef Py_ssize_t _order_by_time(self, Stage stage, int64_t end) except -1
    cdef _make_room(self, Py_ssize_t count)

cdef bint _precedes(Packet one, Packet other) noexcept
cdef void _insert_after(Packet before, Packet packet) noexcept
