cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol.congestion.base cimport CongestionController
from softmrc.protocol.send.rtt cimport RttEstimator

@cython.final
cdef class QpGroup:
    cdef readonly CongestionController controller
    cdef readonly RttEstimator rtt
    cdef readonly int64_t bytes_in_flight, heard_at, holder
    cdef int64_t _turn, _turn_left
    cdef dict _waiting
    cdef object __weakref__

    cdef join(self, int64_t qpn)
    cdef leave(self, int64_t qpn)
    cdef note_sent(self)
    cdef _pass_turn(self)
