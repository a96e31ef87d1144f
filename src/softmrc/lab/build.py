"""Brings a lab up."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from softmrc.errors import InputError, RunError
from softmrc.fabric.hosts import build_host, host_text
from softmrc.fabric.spec import FabricSpec
from softmrc.files import reason, write_text
from softmrc.lab import bpf, dataplane, namespaces, queues, system, teardown
from softmrc.lab.handle import LabHandle
from softmrc.lab.network import MANAGEMENT, MANAGEMENT_NETWORK, MTU, LabNetwork, VethPort

# In packets. The switch's program decides what fits, and a host's sockets have buffers of their own.
_KERNEL_QUEUE = 30_000


def missing() -> list[str]:
    lacks = system.missing("ip", "tc", "clang")
    return lacks if lacks == ["Linux"] else lacks + bpf.missing()


def bring_up(handle: LabHandle, fabric: FabricSpec) -> LabNetwork:
    """If it fails, it leaves nothing behind."""
    network = LabNetwork(queues.sized(fabric))
    system.require(missing())
    with TemporaryDirectory() as scratch:
        compiled = Path(scratch, "switch.o")
        dataplane.compile_switch(network, compiled)
        with handle.locked(create=True):
            _refuse_what_exists(handle, network)
            record = {"fabric": network.fabric.model_dump(exclude_none=True), "nodes": network.nodes, "faults": []}
            try:
                handle.write(record)
                _build(handle, network, compiled)
                handle.write(record | {"is_ready": True, "identity": secrets.token_hex(8)})
            except BaseException as error:
                teardown.remove(handle)
                if isinstance(error, OSError | RunError):
                    cause = reason(error) if isinstance(error, OSError) else error
                    raise InputError(f"this machine cannot build the lab, and nothing is left of it: {cause}") from None
                raise
    return network


def _refuse_what_exists(handle: LabHandle, network: LabNetwork) -> None:
    if any(handle.directory.iterdir()):
        state = "is already up" if handle.read().get("is_ready") else "was left half made"
        raise InputError(
            f"the lab '{handle.name}' {state}; remove it with {handle.command('down')}, or name another with --lab"
        )
    if taken := sorted(set(namespaces.names()) & set(map(handle.namespace, network.nodes))):
        handle.directory.rmdir()
        raise InputError(f"the namespace {taken[0]} exists already; give the lab another name with --lab")


def _build(handle: LabHandle, network: LabNetwork, compiled: Path) -> None:
    dataplane.load(handle, network, compiled)
    system.batch("ip", None, (f"netns add {handle.namespace(node)}" for node in network.nodes))
    for node in network.nodes:
        system.batch("ip", handle.namespace(node), [f'link set lo up alias "{handle.mark}"'])
        namespaces.silence_ipv6(handle.namespace(node))
    ends = ((network.ports[up], network.ports[up.opposite()]) for up in network.links)
    pairs = (f"link add {_veth(handle, lower)} type veth peer {_veth(handle, upper)}" for lower, upper in ends)
    system.batch("ip", handle.namespace(MANAGEMENT), pairs)
    for node, ports in network.ports_of.items():
        commands = (line for port in ports for line in _tc_commands(handle, network, port))
        system.batch("tc", handle.namespace(node), commands)
        for port in ports:
            namespaces.set_link(handle.namespace(node), port.interface, up=True)
    _connect_hosts(handle, network)
    for gpu in range(network.topology.gpus):
        _describe_host(handle, network, gpu)


def _veth(handle: LabHandle, port: VethPort) -> str:
    return (
        f"name {port.interface} index {port.index} address {port.mac.hex(':')} mtu {MTU} "
        f"txqueuelen {_KERNEL_QUEUE} numtxqueues 1 numrxqueues 1 netns {handle.namespace(port.node)}"
    )


def _tc_commands(handle: LabHandle, network: LabNetwork, port: VethPort) -> list[str]:
    hook, switch = ("ingress", port.node) if port.node in network.switches else ("egress", None)
    return [
        *queues.creation(port, queues.rate(network.topology, port.link, 1)),
        f"qdisc add dev {port.interface} clsact",
        f"filter add dev {port.interface} {hook} bpf direct-action pinned {dataplane.program_path(handle, switch)}",
    ]


def _connect_hosts(handle: LabHandle, network: LabNetwork) -> None:
    """To the management network: a bridge, which no fault touches."""
    commands = ["link add name hosts up type bridge"]
    for host in network.hosts:
        commands.append(
            f"link add name {host} up master hosts type veth peer {MANAGEMENT} netns {handle.namespace(host)}"
        )
    system.batch("ip", handle.namespace(MANAGEMENT), commands)
    names = ["127.0.0.1 localhost", "::1 localhost ip6-localhost ip6-loopback"]
    for host, address in zip(network.hosts, MANAGEMENT_NETWORK.hosts(), strict=False):
        setup = [f"address add {address}/{MANAGEMENT_NETWORK.prefixlen} dev {MANAGEMENT}", f"link set {MANAGEMENT} up"]
        system.batch("ip", handle.namespace(host), setup)
        names.append(f"{address} {host}")
    write_text(handle.host_names, "\n".join(names) + "\n")


def _describe_host(handle: LabHandle, network: LabNetwork, gpu: int) -> None:
    host = build_host(
        network.addressing,
        gpu,
        interface=lambda plane: network.nic_port(gpu, plane).interface,
        gateway_mac=lambda plane: network.peer(network.nic_port(gpu, plane)).mac.hex(":"),
    )
    host = host.model_copy(update={"round_trip": queues.round_trip(network.fabric)})
    write_text(handle.host_file(host.name), host_text(host))
