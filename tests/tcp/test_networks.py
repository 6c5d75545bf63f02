"""TCP between hosts whose networks are awkward, or fail."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.build import Build, Result, environment, run, succeeds
from support.namespaces import Network, network

pytestmark = pytest.mark.namespaces


@pytest.fixture
def net(tmp_path: Path) -> Iterator[Network]:
    with network(2, tmp_path) as made:
        yield made


def talk(net: Network, build: Build, **settings: str) -> Result:
    return run([*net.mprun(build.mprun), build.path("tests/tcp/talker")], settings)


def add_dead_ends(net: Network) -> None:
    """docker0 with one address everywhere, and first on eth0 a subnet whose packets vanish."""
    for own, host in enumerate(net.hosts, 1):
        host.sh(f"""
            ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
            ip address flush eth0; ip address add 10.88.0.{own}/24 dev eth0
            ip neighbour add 10.88.0.{3 - own} lladdr 02:00:00:00:00:99 dev eth0
            ip address add {host.address}/24 dev eth0""")


@pytest.mark.sanitized
def test_the_working_address_is_found(net: Network, build: Build) -> None:
    add_dead_ends(net)
    assert succeeds(talk(net, build)) == "connected\n"


def test_a_named_network_is_the_only_one_tried(net: Network, build: Build) -> None:
    add_dead_ends(net)
    assert succeeds(talk(net, build, MPRT_TCP_INTERFACE="10.77.0.0/24")) == "connected\n"
    result = talk(net, build, MPRT_TCP_INTERFACE="10.88.0.0/24", MPRT_TIMEOUT="1")
    assert result.returncode == 1
    assert re.search(r"rank (\d) on h\1: no transport reaches rank (\d) on h\2", result.stderr)
    assert re.search(r"10\.88\.0\.\d port \d+: Connection timed out", result.stderr)


def test_hosts_with_only_ipv6(net: Network, build: Build) -> None:
    for number, host in enumerate(net.hosts, 1):
        host.sh(f"ip -4 address flush eth0; ip address add fd77::{number}/64 dev eth0 nodad")
    assert succeeds(talk(net, build)) == "connected\n"


def test_a_cut_link_ends_the_job_whatever_it_was_doing(net: Network, build: Build) -> None:
    jobs = [
        subprocess.Popen(
            [*net.mprun(build.mprun), build.path("tests/tcp/talker"), mode],
            env=environment({"MPRT_TIMEOUT": "5"}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for mode in ("talk", "listen", "flood")
    ]
    for job in jobs:
        assert job.stdout and job.stdout.readline() == "connected\n"
    time.sleep(0.5)  # Lets the flood close the window. The outcome is the same if it has not.
    net.cut(net.hosts[1])
    for job in jobs:
        _, errors = job.communicate(timeout=60)  # The kernel alone would take a quarter of an hour.
        assert job.returncode == 1, errors
        lost = r"rank (\d) on h\1: lost the connection \(tcp .*\) to rank (\d) on h\2: .*timed out"
        assert re.search(lost, errors), errors
