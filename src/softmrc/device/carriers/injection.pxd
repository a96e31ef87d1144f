cimport cython
from libc.stdint cimport int64_t
from softmrc.device.carriers.base cimport Carrier
from softmrc.device.carriers.link cimport Datagram, DatagramLink
from softmrc.fabric.faults cimport Fault
from softmrc.protocol cimport arithmetic, codes
from softmrc.protocol.randomness cimport RandomStream

cdef int64_t _REORDER_BY, _SLOW_QUEUE, _LEAST_SLOW_QUEUE, _MOST_HELD, _DROPPED

@cython.final
cdef class FaultRule:
    cdef readonly object table
    cdef readonly bint met
    cdef str kind
    cdef Fault schedule
    cdef int64_t origin, planes, delay
    cdef double _probability, _byte_time
    cdef list _streams, _free_at

    cdef int64_t time(self, int64_t now) noexcept
    @cython.locals(stream=RandomStream)
    cdef bint applies(self, int plane, int lane, int64_t now) except -1
    @cython.locals(takes=int64_t, wait=int64_t)
    cdef int64_t queue(self, int lane, int64_t size, int64_t now) except -2
    @cython.locals(stream=RandomStream)
    cdef corrupt(self, int lane, Datagram datagram, Py_ssize_t bth)

cdef class FaultInjector(DatagramLink):
    cdef readonly list rules, injected
    cdef readonly bint started
    cdef Carrier _carrier
    cdef int64_t _rules_made, _holds, _link_change_at
    cdef list _held

    @cython.locals(rule=FaultRule)
    cpdef heal(self, plane)
    @cython.locals(rule=FaultRule)
    cpdef start(self, int64_t now)
    @cython.locals(rule=FaultRule, change=int64_t)
    cpdef int64_t ports_up(self, int64_t now) except -1
    @cython.locals(held=list)
    cpdef int64_t due_at(self) except -1
    cpdef send(self, Datagram datagram, int64_t now)
    cpdef flush(self, int64_t now)
    cpdef Datagram receive(self, int64_t now)
    @cython.locals(rule=FaultRule, wait=int64_t, lane=int)
    cdef bint _passes(self, Datagram datagram, bint outgoing, int64_t now) except -1
    @cython.locals(bth=Py_ssize_t)
    cdef bint _is_data(self, Datagram datagram) except -1
    cdef int64_t _apply(self, FaultRule rule, int lane, Datagram datagram, int64_t now) except -2
    @cython.locals(held=list)
    cdef _hold(self, Datagram datagram, bint outgoing, int64_t until)
    @cython.locals(held=list)
    cdef Datagram _release(self, bint outgoing, int64_t now)
