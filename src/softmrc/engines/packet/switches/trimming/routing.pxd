cimport cython
from libc.stdint cimport int64_t, uint64_t
from softmrc.engines.packet.kernel.calendar cimport Calendar
from softmrc.engines.packet.kernel.zone cimport Zone
from softmrc.fabric.faults cimport LinkFaults
from softmrc.protocol cimport randomness
from softmrc.protocol.packet cimport Packet
from softmrc.protocol.paths cimport path_set

@cython.final
cdef class Router:
    cdef Calendar _calendar
    cdef object _faults_in
    cdef int64_t _rack_lag, _core_lag
    cdef int _rack_gpus, _pod_gpus, _racks, _pods, _t0_up, _t1_up
    cdef int _first_uplink, _rack_ports, _first_core_port, _core_ports
    cdef bint _hashed
    cdef uint64_t _key

    @cython.locals(gpu=int, first=int)
    cdef enter_t0(self, Zone rack, Packet packet)
    @cython.locals(core=int, first=int, first_port=int, uplink=int)
    cdef enter_t1_from_below(self, Packet packet)
    @cython.locals(pod=int)
    cdef enter_t2(self, Zone core, Packet packet)
    cdef enter_t1_from_above(self, Packet packet)
    cdef enter_nic(self, Zone rack, Packet packet)
    @cython.locals(ends=uint64_t, digest=uint64_t, uplink=int, other=int, live=list)
    cdef int _hash(self, Packet packet, dict faults, int first_port, int uplinks) except -1

@cython.locals(link=LinkFaults)
cdef bint _is_down(dict faults, int port, int64_t time) except -1
