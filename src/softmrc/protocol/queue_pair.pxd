cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.context cimport QpContext
from softmrc.protocol.packet cimport Packet
from softmrc.protocol.port_status cimport PortStatus
from softmrc.protocol.receive.responder cimport Responder
from softmrc.protocol.send.requester cimport Requester

@cython.final
cdef class Qp:
    cdef readonly QpContext context
    cdef readonly Requester requester
    cdef readonly Responder responder
    cdef readonly PortStatus ports
    cdef readonly object error
    cdef Qp next_ready
    cdef bint listed
    cdef int64_t armed_at

    cdef bint handle_packet(self, Packet packet, int64_t now) except -1
    cdef handle_timeout(self, int64_t now)
    cdef _handle_reply(self, Requester requester, Packet packet, int64_t now)
