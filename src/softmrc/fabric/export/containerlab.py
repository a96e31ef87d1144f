"""A containerlab topology of Linux containers, each of which runs its script from the `linux` export."""

from collections.abc import Iterator
from itertools import chain

from softmrc.errors import InputError
from softmrc.fabric.export.cabling import Cabling

_IMAGE = "${MRC_IMAGE:=nicolaka/netshoot:latest}"
_MANAGEMENT_PORT = "eth0"


def check(cabling: Cabling) -> None:
    if _MANAGEMENT_PORT in chain(cabling.nic_ports, *(ports for _, ports in cabling.ports_of.values())):
        raise InputError(f"containerlab keeps {_MANAGEMENT_PORT} for management; name the ports like eth{{port+1}}")


def lines(cabling: Cabling) -> Iterator[str]:
    yield from ("name: mrc", "topology:", "  defaults:", "    kind: linux", f"    image: {_IMAGE}")
    yield from ("    exec:", "      - sh /setup.sh", "  nodes:")
    for chassis in cabling.switches:
        yield from _node(chassis.name)
    for gpu in range(cabling.plan.topology.gpus):
        yield from _node(f"gpu{gpu}")
        yield f"        - gpu{gpu}.json:/host.json:ro"
    yield "  links:"
    for cable in cabling.all_cables():
        yield f'    - endpoints: ["{cable.lower}:{cable.lower_port}", "{cable.upper}:{cable.upper_port}"]'


def _node(name: str) -> tuple[str, ...]:
    return f"    {name}:", "      binds:", f"        - {name}.sh:/setup.sh:ro"
