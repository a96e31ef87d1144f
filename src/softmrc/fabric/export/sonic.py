"""A fragment of SONiC's config_db.json. Lanes, speeds and buffer pools are the platform's, so they are left out."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache

from softmrc.errors import InputError
from softmrc.fabric.addressing import BLOCK_BITS, LINK_PREFIX, SID_PREFIX, USID_BITS
from softmrc.fabric.export.config import MTU, LogicalSwitchConfig, QosConfig, SwitchConfig
from softmrc.fabric.planner.plan import FabricPlan

Entries = Iterable[tuple[str, dict[str, str]]]

ONE_VRF = "SONiC applies uN only in the default VRF, so logical switches cannot share a physical one"

# Traffic classes. The first two have the queues of their numbers, and the others share that for trimmed packets.
_OTHER, _DATA, _JUST_TRIMMED, _CONTROL = "0", "1", "5", "6"
_POOL = "egress_lossy_pool"


def check(plan: FabricPlan) -> None:
    if plan.is_shared:
        raise InputError(f"{ONE_VRF}, as they do in this plan; use --sharing none, or export frr or linux instead")


def lines(config: SwitchConfig) -> Iterator[str]:
    (logical,) = config.logical_switches
    tables = [_table(name, entries) for name, entries in _routing(config, logical).items()]
    queueing = _queueing(config.qos, tuple((port.name, port.is_last_hop) for port in logical.interfaces))
    yield from ("{", ",\n".join([*tables, *queueing]), "}")


def _table(name: str, entries: Entries) -> str:
    """An entry a line, which suits diff and grep."""
    rows = ",\n".join(f'    "{key}": {json.dumps(fields)}' for key, fields in entries)
    return f'  "{name}": {{\n{rows}\n  }}'


def _routing(config: SwitchConfig, logical: LogicalSwitchConfig) -> dict[str, Entries]:
    _, locator, sid, _, ports = logical
    lengths = {"block_len": str(BLOCK_BITS), "node_len": str(USID_BITS), "func_len": "0", "arg_len": "0"}
    return {
        "DEVICE_METADATA": [("localhost", {"hostname": config.name})],
        "INTERFACE": [
            *((port.name, {}) for port in ports),
            *((f"{port.name}|{port.address}/{LINK_PREFIX}", {}) for port in ports),
        ],
        "SRV6_MY_LOCATORS": [(locator, {"prefix": str(sid), **lengths, "vrf": "default"})],
        "SRV6_MY_SIDS": [(f"{locator}|{sid}/{SID_PREFIX}", {"action": "uN", "decap_dscp_mode": "pipe"})],
        "STATIC_ROUTE": [
            (f"default|{config.block}", {"blackhole": "true"}),
            *((f"default|{port.prefix}", {"nexthop": port.next_hop, "ifname": port.name}) for port in ports),
        ],
    }


@lru_cache(maxsize=4)
def _queueing(qos: QosConfig, ports: tuple[tuple[str, bool], ...]) -> list[str]:
    """`ports` has each one's name, and whether it is a last hop. Most switches of a tier have the same."""
    urgent = (qos.control, qos.trimmed, qos.trimmed_last_hop)
    classes = dict.fromkeys(qos.trimmable, _DATA) | dict.fromkeys(urgent, _CONTROL)
    marking = {"green_min_threshold": str(qos.ecn_min), "green_max_threshold": str(qos.ecn_max)}
    buffer = {"pool": _POOL, "size": str(qos.limit), "dynamic_th": "-8"}
    equal, control_queue = {"scheduler": "mrc"}, str(qos.trim.queue)
    marked = equal | {"wred_profile": "mrc"}
    to_queue = {_OTHER: _OTHER, _DATA: _DATA, _JUST_TRIMMED: control_queue, _CONTROL: control_queue}
    tables: dict[str, Entries] = {
        "PORT": [(name, {"admin_status": "up", "mtu": str(MTU)}) for name, _ in ports],
        "DSCP_TO_TC_MAP": [("mrc", {str(dscp): classes.get(dscp, _OTHER) for dscp in range(64)})],
        "TC_TO_QUEUE_MAP": [("mrc", to_queue)],
        "PORT_QOS_MAP": [(name, _port_maps(qos, is_last_hop)) for name, is_last_hop in ports],
        "SCHEDULER": [("mrc", {"type": "DWRR", "weight": "50"})],
        "WRED_PROFILE": [
            ("mrc", {"ecn": "ecn_all", "wred_green_enable": "true", **marking, "green_drop_probability": "100"})
        ],
        "QUEUE": [
            *((f"{name}|{_DATA}", marked if qos.marks(is_last_hop) else equal) for name, is_last_hop in ports),
            *((f"{name}|{control_queue}", equal) for name, _ in ports),
        ],
        "BUFFER_PROFILE": [("mrc", buffer | {"packet_discard_action": "trim" if qos.trimming else "drop"})],
        "BUFFER_QUEUE": [(f"{name}|{_DATA}", {"profile": "mrc"}) for name, _ in ports],
    }
    if qos.trimming:
        how = {"dscp_value": "from-tc", "tc_value": _JUST_TRIMMED, "queue_index": control_queue}
        tables["SWITCH_TRIMMING"] = [("GLOBAL", {"size": str(qos.trim.size), **how})]
        tables["TC_TO_DSCP_MAP"] = [
            ("mrc", {_JUST_TRIMMED: str(qos.trimmed)}),
            ("mrc_last_hop", {_JUST_TRIMMED: str(qos.trimmed_last_hop)}),
        ]
    return [_table(name, entries) for name, entries in tables.items()]


def _port_maps(qos: QosConfig, is_last_hop: bool) -> dict[str, str]:
    maps = {"dscp_to_tc_map": "mrc", "tc_to_queue_map": "mrc", "pfc_enable": ""}
    return maps | {"tc_to_dscp_map": "mrc_last_hop" if is_last_hop else "mrc"} if qos.trimming else maps
