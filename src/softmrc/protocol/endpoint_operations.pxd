cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.context cimport Outbox
from softmrc.protocol.packet cimport Packet
from softmrc.protocol.queue_pair cimport Qp

@cython.final
cdef class EndpointOperations:
    cdef Outbox _outbox
    cdef dict _by_peer

    cdef add(self, Qp qp)
    cdef remove(self, Qp qp)
    @cython.locals(qp=Qp, qps=list)
    cdef handle_packet(self, Packet packet, int64_t ports, int64_t now)
    cdef _answer(self, Packet request)
