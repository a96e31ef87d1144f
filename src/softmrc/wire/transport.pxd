cimport cython
from libc.stdint cimport int64_t
from softmrc.protocol cimport codes
from softmrc.protocol cimport packet as packets
from softmrc.protocol.packet cimport Packet
from softmrc.wire.cursor cimport Cursor

cdef int _BTH_SIZE, _CC_TYPE_TIMESTAMP

cpdef bint carries_payload(int opcode) noexcept
cpdef int pad_length(Packet packet) except -1
cpdef put(Cursor out, Packet packet)
cpdef Packet take(Cursor source, int64_t length)
cdef _put_headers(Cursor out, Packet packet)
cdef int _take_bth(Cursor source, Packet packet) except -1
cdef _put_timestamp(Cursor out, Packet packet)
cdef _take_timestamp(Cursor source, Packet packet)
cdef _put_write(Cursor out, Packet packet)
cdef _take_write(Cursor source, Packet packet)
cdef _put_sack(Cursor out, Packet packet)
cdef _take_sack(Cursor source, Packet packet)
cdef _put_connection(Cursor out, Packet packet)
cdef _take_connection(Cursor source, Packet packet)
cdef _put_rare(Cursor out, Packet packet)
cdef _take_rare(Cursor source, Packet packet)
