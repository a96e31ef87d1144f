"""Captures, as scapy writes them and as tshark reads them."""

import shutil
import subprocess

import pytest

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")


def write_pcap(path, frames, link_type=1):
    from scapy.utils import RawPcapWriter

    with RawPcapWriter(str(path), linktype=link_type) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def tshark(path, *fields):
    """For each frame, each field's occurrences from the outermost in."""
    command = [
        "tshark",
        "-n",
        "-r",
        str(path),
        "-d",
        "udp.port==1-65535,infiniband",
        "-T",
        "fields",
        *(f"-e{field}" for field in fields),
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.splitlines()
    return [[cell.split(",") for cell in line.split("\t")] for line in lines]
