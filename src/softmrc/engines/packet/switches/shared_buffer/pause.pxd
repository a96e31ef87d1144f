cdef enum:
    XOFF = 0x01
    XON = 0x02
    FRAME_SIZE = 84
