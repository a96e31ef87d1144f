"""Brings a lab up."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from softmrc.errors import InputError, RunError
from softmrc.fabric.hosts import build_host, host_text
from softmrc.fabric.table import Fabric
from softmrc.files import reason, write_text
from softmrc.lab import bpf, dataplane, namespaces, queues, system, teardown
from softmrc.lab.home import Home
from softmrc.lab.wiring import MANAGEMENT, MANAGEMENT_NETWORK, MTU, Port, Wiring

# In packets. The switch's program decides what fits, and a host's sockets have buffers of their own.
_KERNEL_QUEUE = 30_000


def missing() -> list[str]:
    lacks = system.missing("ip", "tc", "clang")
    return lacks if lacks == ["Linux"] else lacks + bpf.missing()


def bring_up(home: Home, fabric: Fabric) -> Wiring:
    """If it fails, it leaves nothing behind."""
    wiring = Wiring(queues.sized(fabric))
    system.require(missing())
    with TemporaryDirectory() as scratch:
        compiled = Path(scratch, "switch.o")
        dataplane.compile_switch(wiring, compiled)
        with home.locked(create=True):
            _refuse_what_exists(home, wiring)
            record = {"fabric": wiring.fabric.model_dump(exclude_none=True), "nodes": wiring.nodes, "faults": []}
            try:
                home.write(record)
                _build(home, wiring, compiled)
                home.write(record | {"is_ready": True, "identity": secrets.token_hex(8)})
            except BaseException as error:
                teardown.remove(home)
                if isinstance(error, OSError | RunError):
                    cause = reason(error) if isinstance(error, OSError) else error
                    raise InputError(f"this machine cannot build the lab, and nothing is left of it: {cause}") from None
                raise
    return wiring


def _refuse_what_exists(home: Home, wiring: Wiring) -> None:
    if any(home.directory.iterdir()):
        state = "is already up" if home.read().get("is_ready") else "was left half made"
        raise InputError(
            f"the lab '{home.name}' {state}; remove it with {home.command('down')}, or name another with --lab"
        )
    if taken := sorted(set(namespaces.names()) & set(map(home.namespace, wiring.nodes))):
        home.directory.rmdir()
        raise InputError(f"the namespace {taken[0]} exists already; give the lab another name with --lab")


def _build(home: Home, wiring: Wiring, compiled: Path) -> None:
    dataplane.load(home, wiring, compiled)
    system.batch("ip", None, (f"netns add {home.namespace(node)}" for node in wiring.nodes))
    for node in wiring.nodes:
        system.batch("ip", home.namespace(node), [f'link set lo up alias "{home.mark}"'])
        namespaces.silence_ipv6(home.namespace(node))
    lower_ends = (wiring.ports[up] for up in wiring.links)
    pairs = (f"link add {_veth(home, port)} type veth peer {_veth(home, wiring.peer(port))}" for port in lower_ends)
    system.batch("ip", home.namespace(MANAGEMENT), pairs)
    for node, ports in wiring.ports_of.items():
        system.batch("tc", home.namespace(node), (line for port in ports for line in _equip(home, wiring, port)))
        for port in ports:
            namespaces.set_link(home.namespace(node), port.interface, up=True)
    _connect_hosts(home, wiring)
    for gpu in range(wiring.topology.gpus):
        _describe_host(home, wiring, gpu)


def _veth(home: Home, port: Port) -> str:
    return (
        f"name {port.interface} index {port.index} address {port.mac.hex(':')} mtu {MTU} "
        f"txqueuelen {_KERNEL_QUEUE} numtxqueues 1 numrxqueues 1 netns {home.namespace(port.node)}"
    )


def _equip(home: Home, wiring: Wiring, port: Port) -> list[str]:
    hook, switch = ("ingress", port.node) if port.node in wiring.switches else ("egress", None)
    return [
        *queues.creation(port, queues.rate(wiring.topology, port.link, 1)),
        f"qdisc add dev {port.interface} clsact",
        f"filter add dev {port.interface} {hook} bpf direct-action pinned {dataplane.program_path(home, switch)}",
    ]


def _connect_hosts(home: Home, wiring: Wiring) -> None:
    """To the management network: a bridge, which no fault touches."""
    commands = ["link add name hosts up type bridge"]
    for host in wiring.hosts:
        commands.append(
            f"link add name {host} up master hosts type veth peer {MANAGEMENT} netns {home.namespace(host)}"
        )
    system.batch("ip", home.namespace(MANAGEMENT), commands)
    names = ["127.0.0.1 localhost", "::1 localhost ip6-localhost ip6-loopback"]
    for host, address in zip(wiring.hosts, MANAGEMENT_NETWORK.hosts(), strict=False):
        setup = [f"address add {address}/{MANAGEMENT_NETWORK.prefixlen} dev {MANAGEMENT}", f"link set {MANAGEMENT} up"]
        system.batch("ip", home.namespace(host), setup)
        names.append(f"{address} {host}")
    write_text(home.host_names, "\n".join(names) + "\n")


def _describe_host(home: Home, wiring: Wiring, gpu: int) -> None:
    host = build_host(
        wiring.addressing,
        gpu,
        interface=lambda plane: wiring.nic_port(gpu, plane).interface,
        gateway_mac=lambda plane: wiring.peer(wiring.nic_port(gpu, plane)).mac.hex(":"),
    )
    host = host.model_copy(update={"round_trip": queues.round_trip(wiring.fabric)})
    write_text(home.host_file(host.name), host_text(host))
