cimport cython
from libc.stdint cimport int64_t
from softmrc.device.carriers.link cimport Datagram, DatagramLink
from softmrc.protocol cimport arithmetic, codes

@cython.final
cdef class ReceiveRing:
    cdef list slots
    cdef Datagram head
    cdef bint behind
    cdef object _io
    cdef int _place, _count

    cdef read(self)
    cdef advance(self)

cdef class SocketLink(DatagramLink):
    cdef list _descriptors, _rings, _senders, _waiting, _senders_due
    cdef int64_t _horizon
    cdef int _turn, _joined_class
    cdef Datagram _joined
    cdef Py_ssize_t _joined_next, _joined_end

    cpdef int64_t ports_up(self, int64_t now) except -1
    @cython.locals(ring=ReceiveRing)
    cpdef int64_t due_at(self) except -1
    @cython.locals(waiting=list)
    cpdef send(self, Datagram datagram, int64_t now)
    @cython.locals(waiting=list)
    cpdef flush(self, int64_t now)
    @cython.locals(ring=ReceiveRing)
    cpdef refill(self, int64_t wall_time)
    @cython.locals(ring=ReceiveRing, datagram=Datagram)
    cpdef Datagram receive(self, int64_t now)
    @cython.locals(ring=ReceiveRing, earliest=ReceiveRing, earliest_at=int64_t, place=int, planes=int)
    cdef ReceiveRing _earliest(self)
    cdef Datagram _next_segment(self, Datagram joined)
