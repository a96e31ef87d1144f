"""Two hosts made of network namespaces, joined by 8 planes, with nftables making the faults."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

PLANES = range(8)
MTU = 4200


def what_is_missing() -> str | None:
    if os.geteuid() == 0 and all(map(shutil.which, ("ip", "tc", "nft", "ethtool"))):
        return None
    return "root, iproute2, nftables and ethtool"


class Host:
    """`planes` are its addresses on the interfaces p0 to p7. `address` is on a ninth link, which faults spare."""

    def __init__(self, number: int) -> None:
        self.name = f"softmrc-bench-{os.getpid()}-{number}"
        self.prefix = ["ip", "netns", "exec", self.name]
        self.planes = [f"10.9.{plane}.{number}" for plane in PLANES]
        self.address = f"10.9.99.{number}"

    def run(self, script: str) -> None:
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)

    @contextmanager
    def start(self, *command: object, **environment: str) -> Iterator["subprocess.Popen[str]"]:
        """What it says on standard error is shown only if something goes wrong."""
        words, environment = [*self.prefix, *map(str, command)], os.environ | environment
        with (
            TemporaryFile("w+") as errors,
            subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as process,
        ):
            try:
                yield process
            except Exception:
                errors.seek(0)
                sys.stderr.write(errors.read())
                raise
            finally:
                process.kill()


class Hosts:
    def __init__(self) -> None:
        self.near, self.far = self.both = Host(1), Host(2)

    def heal(self) -> None:
        """No fault and no limit, and every offload on."""
        self._offload("on")
        self.open_planes()
        for host in self.both:
            host.run("; ".join(f"tc qdisc delete dev p{plane} root 2>/dev/null || true" for plane in PLANES))

    def open_planes(self) -> None:
        for host in self.both:
            host.run("nft flush chain inet faults drops")

    def lose(self, share: float) -> None:
        """Of all packets, both ways. Offloads go off, or a burst of 64 KiB would count as one packet."""
        self._offload("off")
        for host in self.both:
            self._drop(host, f'iifname "p*" numgen random mod 10000 lt {round(share * 10000)}')

    def black_hole(self, plane: int, after_bytes: int = 0) -> None:
        """Of what goes to the far host."""
        self._drop(self.far, f'iifname "p{plane}"' + (f" quota over {after_bytes} bytes" if after_bytes else ""))

    def shape(self, megabits: list[int]) -> None:
        """Each plane queues for 10 ms, and then drops."""
        self._offload("off")
        for plane, rate in enumerate(megabits):
            self.near.run(f"tc qdisc add dev p{plane} root tbf rate {rate}mbit burst {rate * 250 + MTU} latency 10ms")

    def _drop(self, host: Host, condition: str) -> None:
        host.run(f"nft 'add rule inet faults drops {condition} drop'")

    def _offload(self, state: str) -> None:
        settings = f"tso {state} gso {state} tx-udp-segmentation {state}"
        for host in self.both:
            host.run("; ".join(f"ethtool -K p{plane} {settings}" for plane in PLANES))


@contextmanager
def two_hosts() -> Iterator[Hosts]:
    hosts = Hosts()
    with ExitStack() as undo:
        for host in hosts.both:
            subprocess.run(["ip", "netns", "add", host.name], check=True)
            undo.callback(subprocess.run, ["ip", "netns", "delete", host.name])
        links = [*(f"p{plane}" for plane in PLANES), "setup"]
        for link in links:
            hosts.near.run(f"ip link add {link} type veth peer name {link} netns {hosts.far.name}")
        for host in hosts.both:
            for link, address in zip(links, [*host.planes, host.address], strict=True):
                host.run(f"ip address add {address}/24 dev {link}; ip link set {link} mtu {MTU} up")
            host.run("ip link set lo up; nft add table inet faults")
            host.run("nft 'add chain inet faults drops { type filter hook input priority 0; }'")
        yield hosts


def bytes_sent(process: "subprocess.Popen[str]", plane: int) -> int:
    """By that plane of the host where the process runs."""
    lines = Path(f"/proc/{process.pid}/net/dev").read_text().splitlines()
    return next(int(line.split()[9]) for line in lines if line.split()[0] == f"p{plane}:")
