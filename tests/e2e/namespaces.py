"""Machines made of namespaces, on a network that leads nowhere else.

Each has its own network, host name, processes, /run and /dev/shm, and shares the other files, as
the nodes of a cluster do. It lasts as long as a pipe from this process, so nothing outlives a
test run, however that ends.
"""

import shlex
import subprocess
import sys
import time
from pathlib import Path

DEADLINE = 120
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
UNSHARE = "unshare --net --uts --mount --ipc --pid --fork --kill-child --mount-proc".split()
# Process 1 of a machine: it reaps orphans, and its exit kills all the others.
INIT = (
    "import signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
    "print('up', flush=True); sys.stdin.read()"
)


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.05)
    return result


def why_no_namespaces():
    """The reason why machines cannot be made here, or None."""
    probe = "mount -t tmpfs none /run && mknod /run/null c 1 3 && ip link add br0 type bridge"
    try:
        result = subprocess.run(
            [*UNSHARE, "sh", "-c", probe], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True
        )
    except FileNotFoundError:
        return "unshare is not installed"
    return result.stderr.strip() if result.returncode != 0 else None


class Machine:
    def __init__(self, name, files):
        """`files` maps a path on this machine to the file that replaces it."""
        self.name = name
        self.daemons = []
        self.holder = subprocess.Popen(
            [*UNSHARE, sys.executable, "-I", "-c", INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self.holder.stdout.readline() == b"up\n"
        self.pid = int(subprocess.check_output(["pgrep", "-P", str(self.holder.pid)]))
        self.root = Path(f"/proc/{self.pid}/root")
        binds = [shlex.join(["mount", "--bind", str(file), path]) for path, file in files.items()]
        self.sh(
            f"hostname {name}",
            "mount -t tmpfs -o mode=755 none /run",
            "mount -t tmpfs -o size=2g none /dev/shm",
            "mkdir -m 1777 /run/tmp",
            # sysfs shows the interfaces of the network namespace that mounted it.
            "mount -t sysfs none /sys",
            "ip link set lo up",
            *binds,
        )

    def enter(self, folder="/"):
        """The words that run a command on this machine."""
        spaces = ["--net", "--uts", "--mount", "--ipc", "--pid"]
        return ["nsenter", "--target", str(self.pid), *spaces, "env", "-C", str(folder)]

    def sh(self, *commands, check=True):
        result = subprocess.run(
            [*self.enter(), "sh", "-ec", "\n".join(commands)],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE,
        )
        assert not check or result.returncode == 0, f"{self.name}: {commands}\n{result.stderr}"
        return result.stdout

    def start_daemon(self, log, *command):
        with open(log, "ab") as output:
            self.daemons.append(
                subprocess.Popen(
                    [*self.enter(), *map(str, command)],
                    env={"PATH": SYSTEM_PATH},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )

    def path(self, path):
        """A path of this machine, as the test can reach it."""
        return self.root / path.lstrip("/")

    def processes(self):
        """The living processes: this machine's own pid, its parent's, and the command line."""
        rows = [
            line.split(None, 3) for line in self.sh("exec ps -eo pid=,ppid=,s=,args=").splitlines()
        ]
        return [
            (int(pid), int(parent), command)
            for pid, parent, state, command in rows
            if state != "Z" and not command.startswith("ps -eo")
        ]

    def stop(self):
        self.holder.stdin.close()
        self.holder.stdout.close()
        for process in (*self.daemons, self.holder):
            process.wait(DEADLINE)


class Switch(Machine):
    """A machine that holds a bridge, and is 10.77.0.254 on it."""

    def __init__(self, name, files):
        super().__init__(name, files)
        self.sh(
            "ip link add switch type bridge",
            "ip address add 10.77.0.254/24 dev switch",
            "ip link set switch up",
        )

    def connect(self, machine, number):
        """Gives `machine` an eth0 with the address 10.77.0.NUMBER."""
        cable = f"ip link add {machine.name} type veth peer name eth0 netns {machine.pid}"
        enter_network = ["nsenter", "--target", str(self.pid), "--net"]
        subprocess.run([*enter_network, *cable.split()], env={"PATH": SYSTEM_PATH}, check=True)
        self.sh(f"ip link set {machine.name} master switch up")
        machine.sh(f"ip address add 10.77.0.{number}/24 dev eth0", "ip link set eth0 up")

    def cut(self, machine):
        """Drops the machine's packets from now on. Neither side sees its link go down."""
        self.sh(f"ip link set {machine.name} nomaster")

    def mend(self, machine):
        self.sh(f"ip link set {machine.name} master switch")
        machine.sh("ip neighbour flush all")
