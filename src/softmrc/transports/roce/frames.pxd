cdef enum:
    HEADERS = 82
    RETH = 16
    ACK_SIZE = 86
    CNP_SIZE = 98
    PAUSE_SIZE = 84
    NAK = 0x60
    CNP = 0x81
    PAUSE = 0x01
    RESUME = 0x02
