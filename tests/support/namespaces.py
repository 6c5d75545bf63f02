"""Throwaway hosts: each has a network and a name of its own, and shares the rest of the machine.

Nothing leads from them to the machine's own network.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from support.build import Result, Word, require, run, succeeds

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        self.address = ""
        # The holder ends with its input, so the namespaces cannot outlive the tests.
        script = 'hostname "$0"; ip link set lo up; echo; exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-ec", script, name],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout and self._holder.stdout.readline(), "cannot make namespaces"
        self.pid = self._holder.pid
        self._network = os.readlink(f"/proc/{self.pid}/ns/net")
        assert self._network != os.readlink("/proc/self/ns/net")

    def command(self, *words: Word) -> list[str]:
        """The words that run a command on this host."""
        return ["nsenter", f"--target={self.pid}", "--net", "--uts", *map(str, words)]

    def run(
        self, command: Sequence[Word], env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> Result:
        return run(self.command(*command), env, timeout)

    def sh(self, script: str) -> str:
        """The output of a script that must succeed, such as "ip link set eth0 down"."""
        return succeeds(self.run(["sh", "-ec", script], {"PATH": SYSTEM_PATH}))

    def processes(self) -> list[int]:
        """All that run on this host."""
        found = []
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            with contextlib.suppress(OSError):
                if os.readlink(link) == self._network:
                    found.append(int(link.parts[2]))
        return [pid for pid in found if pid != self.pid]

    def close(self) -> None:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._holder.communicate()


class Network:
    """Hosts h0, h1, ... whose eth0, with 10.77.0.1, 10.77.0.2, ..., are joined by a switch."""

    def __init__(self, switch: Host, hosts: list[Host], folder: Path) -> None:
        self.switch = switch
        self.hosts = hosts
        script = ["ip link add bridge0 type bridge", "ip link set bridge0 up"]
        for number, host in enumerate(hosts):
            script.append(f"ip link add port{number} type veth peer name eth0 netns {host.pid}")
            script.append(f"ip link set port{number} master bridge0 up")
        switch.sh("\n".join(script))
        for number, host in enumerate(hosts):
            host.address = f"10.77.0.{number + 1}"
            host.sh(f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")

        # Like ssh, it gives the command to a shell; but it needs no network.
        self.remote_shell = folder / "remote-shell"
        cases = "".join(f"  {host.name}) pid={host.pid} ;;\n" for host in hosts)
        self.remote_shell.write_text(
            f'#!/bin/sh\ncase $1 in\n{cases}  *) echo "no such host: $1" >&2; exit 255 ;;\nesac\n'
            'shift\nexec nsenter --target="$pid" --net --uts sh -c "exec $*"\n'
        )
        self.remote_shell.chmod(0o755)

    def mprun(self, mprun: Path, slots: int = 1) -> list[str]:
        """The start of a command that runs a job from h0, with `slots` ranks on every host."""
        hosts = ",".join(f"{host.name}:{slots}" for host in self.hosts)
        return self.hosts[0].command(mprun, "--remote-shell", self.remote_shell, "--hosts", hosts)

    def cut(self, host: Host) -> None:
        """Pulls the host's cable at the switch: its packets vanish, and nobody is told."""
        self.switch.sh(f"ip link set port{self.hosts.index(host)} nomaster")

    def mend(self, host: Host) -> None:
        self.switch.sh(f"ip link set port{self.hosts.index(host)} master bridge0")


@contextlib.contextmanager
def network(size: int, folder: Path) -> Iterator[Network]:
    """At the end, whatever still runs on the hosts is killed."""
    require(os.geteuid() == 0, "root, for network namespaces")
    require(shutil.which("ip", path=SYSTEM_PATH) is not None, "iproute2")
    with contextlib.ExitStack() as stack:
        names = ["switch", *(f"h{number}" for number in range(size))]
        switch, *hosts = (stack.enter_context(contextlib.closing(Host(name))) for name in names)
        yield Network(switch, hosts, folder)
