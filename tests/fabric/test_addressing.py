import json
from itertools import pairwise, product

import pytest

from softmrc.errors import InputError
from softmrc.fabric.addressing import Addressing, parse_block
from softmrc.fabric.hosts import HostPort, build_host, host_text, load_host
from softmrc.fabric.spec import FabricSpec
from softmrc.fabric.topology import GPU, Element

TWO_TIERS = {"gpus": 7, "planes": 2, "t0_down": 2, "t0_up": 3}
THREE_TIERS = {"gpus": 11, "planes": 2, "tiers": 3, "t0_down": 2, "t0_up": 3, "t1_down": 2, "t1_up": 2}


def scheme_of(**keys):
    return Addressing(FabricSpec(**keys).topology())


def host_of(scheme, gpu):
    return build_host(scheme, gpu, "eth{}".format)


def follow(scheme, plane, gpu, usids):
    visited = [Element(GPU, gpu), Element(0, gpu // scheme.topology.t0_down)]
    for own, following in pairwise(usids):
        table = scheme.table(plane, visited[-1])
        assert table.sid == own
        (neighbour,) = [entry.neighbour for entry in table.entries if entry.usid == following]
        visited.append(neighbour)
    return visited


@pytest.mark.parametrize("keys", [TWO_TIERS, THREE_TIERS, {**THREE_TIERS, "planes": 16}])
def test_every_route_of_every_pair_crosses_the_links_it_names(keys):
    scheme = scheme_of(**keys)
    hosts = [host_of(scheme, gpu) for gpu in range(keys["gpus"])]
    for source, destination in product(hosts, hosts):
        peer = HostPort.model_validate_json(destination.ports[1].model_dump_json())
        routes = source.routes(1, peer)
        assert len(set(routes)) == len(routes) == scheme.topology.routes(source.gpu, destination.gpu)
        for number, usids in enumerate(routes):
            visited = follow(scheme, 1, source.gpu, usids)
            assert visited[-1] == Element(GPU, destination.gpu)
            assert visited == scheme.topology.walk(source.gpu, destination.gpu, number)
            assert visited[1:] == [link.receiver for link in source.links(1, peer, number)]


def test_a_route_can_return_to_its_sender():
    scheme = scheme_of(**TWO_TIERS)
    loop = [Element(*each) for each in ((GPU, 3), (0, 1), (1, 2), (0, 3), (1, 0), (0, 1), (GPU, 3))]
    assert follow(scheme, 0, 3, scheme.route(0, loop)) == loop


@pytest.mark.parametrize("keys", [{}, {"tiers": 3, "t1_up": 16}, {"tiers": 3, "t1_up": 23}])
def test_no_two_switches_share_a_usid_at_full_size(keys):
    scheme = scheme_of(gpus=131_072, **keys)
    switches = [Element(tier, number) for tier in range(3) for number in range(scheme.topology.count(tier))]
    usids = {scheme.usid(plane, switch) for plane in range(8) for switch in switches}
    assert len(usids) == 8 * len(switches)
    assert 0 < min(usids) <= max(usids) < scheme.usid(0, Element(GPU, 0))


def test_a_fabric_too_large_for_16_bits_is_refused():
    with pytest.raises(InputError, match="532,480 logical switches"):
        scheme_of(gpus=131_072, tiers=3)


@pytest.mark.parametrize("text", ["fcbb:bb00::/48", "fcbb:bb00::1/32", "10.0.0.0/32", "ff02::/32", "fd00::/32", ""])
def test_bad_blocks_are_refused(text):
    with pytest.raises(InputError, match="block"):
        parse_block(text)


@pytest.mark.parametrize("keys", [TWO_TIERS, THREE_TIERS])
def test_a_host_survives_its_file(keys, tmp_path):
    host = build_host(scheme_of(**keys), 5, "p{}".format, "02:00:00:00:00:0{}".format)
    (tmp_path / "gpu5.json").write_text(host_text(host))
    loaded = load_host(tmp_path / "gpu5.json")
    assert loaded == host
    assert (loaded.name, loaded.link_rate, loaded.ports[1].gateway_mac) == ("gpu5", 10**11, "02:00:00:00:00:01")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(format=2), "format 2.*upgrade"),
        (lambda data: data.update(block="fc00::/16"), "block: .*/32"),
        (lambda data: data["ports"].pop(), "one for each of the 2 planes"),
        (lambda data: data["ports"].reverse(), "ports.0: .*given for plane 0"),
        (lambda data: data["ports"][1].update(address=5), "ports.1.address: must be an IPv6 address"),
        (lambda data: data["ports"][1].update(gateway_mac="02"), "ports.1.gateway_mac: must be a MAC"),
        (lambda data: data["ports"][0]["template"].update(first_t1=0xFFFF), "past 16 bits"),
    ],
)
def test_a_bad_host_file_is_explained(change, message, tmp_path):
    data = json.loads(host_text(host_of(scheme_of(**TWO_TIERS), 5)))
    change(data)
    (tmp_path / "gpu5.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        load_host(tmp_path / "gpu5.json")


def test_a_peer_of_another_fabric_is_refused():
    stranger = host_of(scheme_of(**THREE_TIERS), 10)
    with pytest.raises(InputError, match="gpu10/port0 does not fit"):
        host_of(scheme_of(**TWO_TIERS), 0).routes(0, stranger.ports[0])
