cimport cython
from libc.stdint cimport int64_t, uint32_t
from softmrc.protocol cimport codes
from softmrc.protocol.packet cimport Packet, PacketQueue
from softmrc.protocol.paths.path_set cimport PathSet
from softmrc.protocol.settings cimport QpSettings

@cython.final
cdef class Outbox:
    cdef readonly int node
    cdef readonly PacketQueue control
    cdef readonly object completions
    cdef readonly int64_t data, retransmitted, duplicates, placed, trimmed, marked, outgrown
    cdef readonly int failures
    cdef int _identifier

    cpdef complete(self, completion)
    cdef take_completion(self)
    cdef int next_identifier(self) noexcept

@cython.final
cdef class EvCounts:
    cdef readonly int64_t[::1] sent, lost, timed_out, trimmed, marked

@cython.final
cdef class QpContext:
    cdef readonly Outbox outbox
    cdef readonly QpSettings settings
    cdef readonly PathSet paths
    cdef public EvCounts counts
    cdef readonly uint32_t qpn, peer_qpn
    cdef readonly int peer

    cdef void address(self, Packet packet, int opcode, int udp_length, int dscp) noexcept
    cdef route(self, Packet packet, int ev)
    cpdef int send_endpoint_request(self, int op, int ev, int64_t port_status_mask) except -1
