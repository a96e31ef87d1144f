cimport cython
from libc.stdint cimport int64_t
from softmrc.engines.packet.kernel cimport packet_bytes
from softmrc.engines.packet.kernel.zone cimport Stage
from softmrc.protocol cimport codes
from softmrc.protocol.packet cimport Packet

@cython.final
cdef class ZoneInbox:
    cdef Py_ssize_t zone
    cdef list packets, batches
    cdef int64_t first_due

    @cython.locals(packet=Packet, batch=bytearray, offset=Py_ssize_t)
    cdef empty_into(self, Stage stage)

@cython.final
cdef class Calendar:
    cdef unsigned char[::1] _owned
    cdef long long[::1] _due
    cdef list _inboxes, _batches

    cpdef void wake(self, Py_ssize_t zone, int64_t time) noexcept
    @cython.locals(batch=bytearray)
    cdef send(self, Py_ssize_t zone, Packet packet, int64_t due)
    @cython.locals(zone=Py_ssize_t, soonest=int64_t)
    cpdef int64_t next_due(self) noexcept
    @cython.locals(zone=Py_ssize_t)
    cdef list take_round(self, int64_t end)
    @cython.locals(zone=Py_ssize_t)
    cpdef list take_batches(self)
    cpdef receive(self, Py_ssize_t zone, int64_t due, bytearray batch)
    @cython.locals(inbox=ZoneInbox)
    cdef inline ZoneInbox _inbox(self, Py_ssize_t zone, int64_t due)
