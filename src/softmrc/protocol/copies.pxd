from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memmove

cdef inline int copy_into(target, Py_ssize_t at, source) except -1:
    cdef Py_buffer to, given
    PyObject_GetBuffer(target, &to, PyBUF_WRITABLE)
    try:
        PyObject_GetBuffer(source, &given, PyBUF_SIMPLE)
        fits = 0 <= at <= to.len - given.len
        if fits:
            memmove(<char *>to.buf + at, given.buf, given.len)
        PyBuffer_Release(&given)
    finally:
        PyBuffer_Release(&to)
    if not fits:
        raise IndexError("the bytes do not fit")
    return 0
