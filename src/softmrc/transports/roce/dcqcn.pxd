cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes

@cython.final
cdef class DcqcnSettings:
    cdef readonly double line_rate, additive, hyper, min_rate, g
    cdef readonly int64_t alpha_period, cut_interval, increase_period, byte_counter, fast_steps

@cython.final
cdef class Dcqcn:
    cdef readonly double rate, alpha
    cdef readonly int64_t increase_at
    cdef DcqcnSettings _settings
    cdef double _target
    cdef int64_t _alpha_tick, _cut_at, _timer_steps, _byte_steps, _bytes

    @cython.locals(tick=int64_t, follows_paper=bint)
    cpdef handle_cnp(self, int64_t now)
    cpdef void note_sent(self, int size) noexcept
    cpdef void catch_up(self, int64_t now) noexcept
    cdef void _increase(self) noexcept
