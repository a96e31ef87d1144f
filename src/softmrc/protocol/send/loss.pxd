cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol.send.rtt cimport RttEstimator
from softmrc.protocol.settings cimport QpSettings

cdef int _MOST_PROBE_DOUBLINGS

@cython.final
cdef class LossDetector:
    cdef QpSettings _settings
    cdef RttEstimator _rtt
    cdef int64_t _margin, _least_margin, _quiet_since
    cdef int _probes_in_a_row

    cdef void note_loss(self) noexcept
    cdef void note_mistake(self) noexcept
    cdef void note_sent(self, int64_t now) noexcept
    cdef bint note_probe(self, int64_t now) noexcept
    cdef int64_t overdue_before(self, int64_t echo_sent_at, int64_t now) noexcept
    cdef int64_t patience(self) noexcept
    cdef int64_t probe_at(self) noexcept
    cdef int64_t _longest_trip(self) noexcept
    cdef int64_t _present_margin(self) noexcept
