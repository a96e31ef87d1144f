"""Bringing labs up, looking at them, and taking them down."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from softmrc.errors import InputError
from softmrc.fabric.spec import FabricSpec
from softmrc.lab import build, namespaces, timer
from softmrc.lab.handle import LabHandle

from support.labs import LabUnderTest, needs_lab, own_lab
from support.processes import running
from support.runs import EXAMPLES, ROOT
from support.transfers import wait_until

SMALL = ("planes=1",)
SERVER = "import socket; socket.create_server((socket.gethostname(), 7000)).accept()[0].sendall(b'hello')"
CLIENT = """
import socket, time
while True:
    try:
        print(socket.create_connection(("gpu3", 7000)).recv(5).decode())
        break
    except ConnectionRefusedError:
        time.sleep(0.05)
"""


def is_gone(lab):
    mounts = Path("/proc/self/mounts").read_text()
    return not (lab.namespaces() or lab.handle.directory.exists() or lab.name in mounts)


def test_what_is_missing_is_named_before_anything_is_changed(monkeypatch, tmp_path):
    lab = LabUnderTest()
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"needs root.*iproute2.*clang.*nothing was changed"):
        build.bring_up(lab.handle, FabricSpec(gpus=2, t0_down=2))
    assert is_gone(lab)


def test_a_large_fabric_and_a_bad_name_are_refused():
    with pytest.raises(InputError, match="a lab holds"):
        build.bring_up(LabUnderTest().handle, FabricSpec(gpus=1024))
    with pytest.raises(InputError, match="a lab's name"):
        LabHandle("../etc")


@needs_lab
def test_hosts_have_names_on_a_network_that_faults_spare():
    outside = Path("/etc/hosts").read_text(), os.uname().nodename
    with own_lab(up=False) as lab:
        assert "only the scenario's fabric, and not its jobs" in lab.up(*SMALL).stderr
        lab.do("fault plane* down")
        with subprocess.Popen([*lab.on("gpu3"), sys.executable, "-c", SERVER]) as server:
            try:
                greeting = subprocess.check_output([*lab.on("gpu0"), sys.executable, "-c", CLIENT], timeout=60)
            finally:
                server.kill()
        assert greeting == b"hello\n"
        script = 'hostname; ls /sys/class/net | grep plane; grep -c interface "$SOFTMRC_HOST"; exit 7'
        done = subprocess.run([*lab.on("gpu1"), "sh", "-c", script], capture_output=True, text=True)
        assert (done.returncode, done.stdout.split()) == (7, ["gpu1", "plane0", "1"])
        words = ["$(id)", "a b;c", "*", "--lab", "", "'"]
        assert subprocess.check_output([*lab.on("gpu1"), "printf", "%s\n", *words], text=True).splitlines() == words
    assert (Path("/etc/hosts").read_text(), os.uname().nodename) == outside


@needs_lab
@pytest.mark.skipif(not shutil.which("bpftool"), reason="needs bpftool")
def test_status_names_a_switch_whose_sid_was_removed_as_the_docs_say():
    (command,) = re.findall(r"^(?:sudo )?(bpftool map delete .*)", (ROOT / "docs/lab.md").read_text(), re.MULTILINE)
    with own_lab(*SMALL) as lab:
        assert "as planned" in lab.do("status").stdout
        subprocess.run(command.replace("/default/", f"/{lab.name}/").split(), check=True)
        done = lab.mrc("lab", "status")
        assert done.returncode == 1
        assert "plane0/t1-1: its SID, fcbb:bb00:801::/48, is missing" in done.stdout
        assert [problem["target"] for problem in lab.status()["problems"]] == ["plane0/t1-1"]
        assert [len(lab.deliver(0, 3, route=route)) for route in (0, 1)] == [1, 0]


@needs_lab
def test_status_names_other_damage_and_down_copes_with_it():
    with own_lab(*SMALL) as lab:
        lab.ip("plane0-t0-0", "link set gpu1 down")
        lab.ip("plane0-t0-1", "link delete gpu2")
        subprocess.run(["tc", "-n", lab.handle.namespace("plane0-t1-0"), "filter", "del", "dev", "t0-0", "ingress"])
        subprocess.run(["ip", "netns", "delete", lab.handle.namespace("mgmt")])
        assert {problem["target"]: problem["problem"] for problem in lab.status()["problems"]} == {
            "mgmt": "its namespace is gone",
            "gpu2": "its port plane0 is gone",
            "plane0/t0-0": "its port gpu1 is down, and no fault says so",
            "plane0/t0-1": "its port gpu2 is gone",
            "plane0/t1-0": "the program mrc_switch is missing from 1 of its ports",
        }
    assert is_gone(lab)


@needs_lab
def test_labs_leave_each_other_alone():
    with own_lab(*SMALL) as one, own_lab(up=False) as other:
        other.name = f"{one.name}-plane0"  # whose namespaces' names begin as the first one's do
        other.handle = LabHandle(other.name)
        other.up(*SMALL)
        assert "already up" in one.mrc("lab", "up", EXAMPLES / "lab.toml").stderr
        one.do("fault plane0 flap down_for=1s period=2s")
        assert len(other.deliver(0, 3)) == 1
        assert timer.is_running(one.handle)
        one.do("down")
        assert not one.handle.directory.exists()
        assert one.namespaces() == other.namespaces()
        assert other.status()["as_planned"]


@needs_lab
def test_a_namespace_that_is_not_ours_is_never_touched():
    with own_lab(up=False) as lab:
        name = lab.handle.namespace("gpu1")
        subprocess.run(["ip", "netns", "add", name], check=True)
        try:
            done = lab.mrc("lab", "up", EXAMPLES / "lab.toml")
            assert (done.returncode, name in done.stderr) == (2, True)
            lab.do("down")
            assert lab.namespaces() == [name]

            subprocess.run(["ip", "netns", "delete", name], check=True)
            lab.up(*SMALL)
            subprocess.run(["ip", "-batch", "-"], input=f"netns delete {name}\nnetns add {name}\n", text=True)
            assert f"left the namespace {name}" in lab.do("down").stderr
            assert lab.namespaces() == [name]
        finally:
            subprocess.run(["ip", "netns", "delete", name], check=True)


@needs_lab
@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_nothing_is_left_after_a_crash(signal):
    with own_lab(up=False) as lab:
        with running("lab", "up", EXAMPLES / "lab.toml", "--lab", lab.name, "--set=fabric.gpus=16") as process:
            wait_until(lambda: lab.namespaces() or process.poll() is not None)
            getattr(process, signal)()
            process.communicate()
        if signal == "kill":
            assert "not whole" in lab.mrc("lab", "status").stderr
            lab.do("down")
        assert is_gone(lab)


@needs_lab
def test_down_needs_no_record_and_names_the_programs_that_remain():
    with own_lab(*SMALL) as lab, subprocess.Popen([*lab.on("gpu2"), "sleep", "60"]) as sleeper:
        try:
            wait_until(lambda: namespaces.processes_in(lab.namespaces()))
            (lab.handle.directory / "lab.json").write_text("{")
            assert f"process {sleeper.pid} still runs" in lab.do("down").stderr
            assert is_gone(lab)
        finally:
            sleeper.kill()
