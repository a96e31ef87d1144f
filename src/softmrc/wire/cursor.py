"""Big-endian fields, written to and read from a buffer in turn."""


class Span:
    """Keeps the last slice that it made. Packet after packet needs the same one, which costs more than its copy."""

    def __init__(self, whole: memoryview) -> None:
        self._whole = self._part = whole
        self._start = self._end = -1

    def of(self, start: int, end: int) -> memoryview:
        if start != self._start or end != self._end:
            self._part, self._start, self._end = self._whole[start:end], start, end
        return self._part


class Cursor:
    """`at` moves on past each field. From `end` on, the bytes read as zero."""

    def __init__(self, data: bytearray) -> None:
        self.data = data
        self.view = memoryview(data)
        self.at = 0
        self.end = len(data)
        self._payload, self._covered = Span(self.view), Span(self.view)

    def put(self, size: int, value: int) -> None:
        data, at = self.data, self.at
        for place in range(size):
            data[at + place] = (value >> 8 * (size - 1 - place)) & 0xFF
        self.at = at + size

    def put_zeros(self, size: int) -> None:
        if size > 0:
            self.put_bytes(bytes(size))

    def put_bytes(self, source: bytes | memoryview) -> None:
        end = self.at + len(source)
        self._payload.of(self.at, end)[:] = source
        self.at = end

    def covered(self, start: int, end: int) -> memoryview:
        """The bytes for a checksum."""
        return self._covered.of(start, end)

    def take(self, size: int) -> int:
        value = 0
        for place in range(self.at, self.at + size):
            value = value << 8 | (self.data[place] if place < self.end else 0)
        self.at += size
        return value

    def take_signed_half(self) -> int:
        value = self.take(2)
        return (value ^ 0x8000) - 0x8000
