"""A containerlab topology of Linux containers, each of which runs its script from the `linux` export."""

from collections.abc import Iterator

from softmrc.errors import InputError
from softmrc.fabric.export.cabling import Cabling

_IMAGE = "${MRC_IMAGE:=nicolaka/netshoot:latest}"
_MANAGEMENT_PORT = "eth0"


def check(cabling: Cabling) -> None:
    if any(
        _MANAGEMENT_PORT in ports
        for ports in (cabling.nic_ports, *(upper_ports.ports for upper_ports in cabling.ports_of.values()))
    ):
        raise InputError(f"containerlab keeps {_MANAGEMENT_PORT} for management; name the ports like eth{{port+1}}")


def lines(cabling: Cabling) -> Iterator[str]:
    yield from ("name: mrc", "topology:", "  defaults:", "    kind: linux", f"    image: {_IMAGE}")
    yield from ("    exec:", "      - sh /setup.sh", "  nodes:")
    for physical in cabling.physicals:
        yield from _node(physical.name)
    for gpu in range(cabling.plan.clos.gpus):
        yield from _node(f"gpu{gpu}")
        yield f"        - gpu{gpu}.json:/host.json:ro"
    yield "  links:"
    for cable in cabling.all_cables():
        yield f'    - endpoints: ["{cable.lower}:{cable.lower_port}", "{cable.upper}:{cable.upper_port}"]'


def _node(name: str) -> tuple[str, ...]:
    return f"    {name}:", "      binds:", f"        - {name}.sh:/setup.sh:ro"
