cimport cython
from libc.stdint cimport int64_t, uint64_t
from softmrc.engines.packet.kernel cimport hints
from softmrc.engines.packet.kernel.zone cimport Node, Zone
from softmrc.engines.packet.measurement.counters cimport FabricCounters
from softmrc.engines.packet.switches cimport ecn
from softmrc.engines.packet.switches.trimming.routing cimport Router
from softmrc.fabric.faults cimport Fault, LinkFaults
from softmrc.protocol cimport codes, randomness
from softmrc.protocol.packet cimport Packet

@cython.final
cdef class TrimmingPortProfile:
    cdef readonly Router router
    cdef readonly FabricCounters counters
    cdef readonly int near_tier, far_tier, overhead, full_size, trimmed_size
    cdef readonly bint marks, traces
    cdef readonly int64_t delay
    cdef readonly double byte_time, queue, ecn_min, ecn_max
    cdef readonly object tap

# Cython lets no final class override a method, so those that are hot are inline, which makes them final too.
cdef class TrimmingPort(Node):
    cdef Packet _data, _before_tail, _data_tail, _control, _control_tail
    cdef readonly TrimmingPortProfile kind
    cdef readonly LinkFaults faults
    cdef readonly int64_t free_at, busy, deepest
    cdef int64_t _data_bytes, _control_bytes
    cdef readonly int trims
    cdef int _index, _leaving_bytes, _control_run
    cdef uint64_t _luck

    cdef note_footprint(self, bytearray notes)
    @cython.locals(packet=Packet)
    cdef int64_t advance(self, Zone zone, int64_t end) except -1
    @cython.locals(duration=int64_t)
    cdef inline transmit(self, Zone zone, Packet packet, int64_t start)
    cdef bint _loses(self, LinkFaults faults, Packet packet, int64_t start) except -1
    cdef inline bint _has_backlog(self) noexcept
    cdef inline double _rate_factor(self, int64_t time) except -1
    cdef inline double _draw(self) noexcept
    cdef inline _catch_up(self, Zone zone, int64_t time)
    cdef inline _send_control(self, Zone zone, Packet packet)
    cdef inline _send_data(self, Zone zone, Packet packet)
    cdef inline _queue_data(self, Packet packet)
    cdef inline void _append_data(self, Packet packet) noexcept
    cdef inline _overflow(self, Packet packet)
    cdef inline _queue_control(self, Packet packet)
