cimport cython
from libc.stdint cimport uint64_t
from softmrc.protocol cimport randomness
from softmrc.sim.builder cimport Builder
from softmrc.sim.heat cimport Heat
from softmrc.sim.mrc.nic cimport Nic
from softmrc.sim.mrc.port cimport Port, PortClass
from softmrc.sim.stage cimport Node, Stage
from softmrc.sim.zone cimport Zone

cdef class MrcBuilder(Builder):
    cdef dict _taps
    cdef dict _faults_by_zone, _flapping, _classes
    cdef object _layout, _faults, _application, _round_trip
    cdef uint64_t _key
    cdef Py_ssize_t _planes, _rack_gpus

    @cython.locals(plane=Py_ssize_t)
    cpdef Node make_node(self, Zone zone, Stage stage, Py_ssize_t slot)
    @cython.locals(zone=Zone, stage=Stage, slot=Py_ssize_t)
    cpdef measure(self, Heat heat)
    @cython.locals(lower=Py_ssize_t, uplink=Py_ssize_t)
    cdef _measure_port(self, Heat heat, Py_ssize_t zone, Py_ssize_t slot, Port port)
    @cython.locals(number=Py_ssize_t)
    cdef Port _port(self, Zone zone, Stage stage, Py_ssize_t place)
