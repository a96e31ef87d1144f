cimport cython
from softmrc.engines.packet.kernel.zone cimport Node, Stage, Zone

cdef class Builder:
    cdef readonly list nics, zones

    @cython.locals(zone=Zone)
    cpdef Zone zone(self, Py_ssize_t number)
    @cython.locals(node=Node)
    cdef Node add_node(self, Zone zone, Stage stage, Py_ssize_t slot)
    cpdef Node make_node(self, Zone zone, Stage stage, Py_ssize_t slot)
