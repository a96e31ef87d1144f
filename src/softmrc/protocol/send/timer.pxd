cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol.send.rtt cimport RttEstimator
from softmrc.protocol.settings cimport QpSettings

cdef int64_t _LONGEST_WAIT, _MOST_DOUBLINGS, _STALL_FACTOR

@cython.final
cdef class RetryTimer:
    cdef QpSettings _settings
    cdef RttEstimator _rtt
    cdef int64_t _retries, _timeouts, _expired_at, _heard_at, _progress_at

    cpdef void note_progress(self, int64_t now) noexcept
    cpdef void note_word(self, int64_t now) noexcept
    cdef void excuse(self, int64_t until) noexcept
    cdef bint is_backing_off(self) noexcept
    cpdef bint count_retry(self) noexcept
    cpdef bint expire(self, int64_t now) noexcept
    @cython.locals(doublings=int64_t)
    cpdef int64_t expires_at(self, int64_t oldest_sent_at) except? -1
    cpdef int64_t silent_at(self) noexcept
    cpdef int64_t stalled_at(self) noexcept
