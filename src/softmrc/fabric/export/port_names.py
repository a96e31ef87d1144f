"""Names for ports, from a pattern such as Ethernet{lane} or swp{cage+1}s{part}."""

import re

from softmrc.errors import InputError, prefixing
from softmrc.fabric.hosts import check_interface
from softmrc.fabric.planner.placement import PhysicalPort

_FIELD = re.compile(r"\{(port|lane|cage|part)(?:\*(\d{1,4}))?(?:\+(\d{1,4}))?\}")
_CAGE_LANES = 8


class PortNames:
    """`flag` is what the pattern was given with."""

    def __init__(self, pattern: str, flag: str) -> None:
        self._pattern = pattern
        self._known: dict[tuple[PhysicalPort, ...], list[str]] = {}
        self._at = f"{flag} {pattern}: "
        if not _FIELD.search(pattern) or set(_FIELD.sub("", pattern)) & set("{}"):
            advice = "write a name with {port}, {lane}, {cage} or {part} in it, like eth{port+1} or Ethernet{port*4}"
            raise InputError(self._at + advice)

    def of(self, ports: tuple[PhysicalPort, ...]) -> list[str]:
        """For all the ports of one device, in order."""
        if ports not in self._known:
            self._known[ports] = self._name_all(ports)
        return self._known[ports]

    def _name_all(self, ports: tuple[PhysicalPort, ...]) -> list[str]:
        names: dict[str, int] = {}
        first_in_cage: dict[int, int] = {}
        for number, lane in ports:
            cage = lane // _CAGE_LANES
            name = self._name(port=number, lane=lane, cage=cage, part=number - first_in_cage.setdefault(cage, number))
            if name in names:
                raise InputError(f"{self._at}the ports {names[name]} and {number} would both be {name}")
            names[name] = number
        return list(names)

    def _name(self, **values: int) -> str:
        name = _FIELD.sub(lambda field: str(values[field[1]] * int(field[2] or 1) + int(field[3] or 0)), self._pattern)
        with prefixing(self._at):
            return check_interface(name)
