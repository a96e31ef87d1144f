"""Copying a payload. copies.pxd does the same without making a slice, which costs more than the copy."""


def copy_into(target: memoryview, at: int, source: bytes | memoryview) -> None:
    if not 0 <= at <= len(target) - len(source):
        raise IndexError("the bytes do not fit")
    target[at : at + len(source)] = source
