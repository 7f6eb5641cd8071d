"""An interactive shell on a pty, with an emulated screen."""

import fcntl
import os
import select
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from conftest import DEADLINE, GPULAUNCH

PROMPT = "shell>"


class Terminal:
    def __init__(self, gpulaunch, env=None):
        pyte = pytest.importorskip("pyte", reason="needs the terminal emulator pyte")
        self.screen = pyte.Screen(120, 200)
        self.stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.master, slave = os.openpty()
        self.resize(120)
        path = f"{Path(GPULAUNCH).parent}:{gpulaunch.env['PATH']}"
        changes = {"PS1": PROMPT, "TERM": "xterm", "PATH": path, "NO_COLOR": None, "HISTFILE": ""}
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "env", "--default-signal", "bash", "--norc", "--noediting", "-i"],
            stdin=slave, stdout=slave, stderr=slave, cwd=gpulaunch.folder,
            env=gpulaunch.environment({**changes, **(env or {})}),
        )
        gpulaunch.started.append(self.shell)
        os.close(slave)
        self.wait_for_prompt()

    def resize(self, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", 200, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    @property
    def lines(self):
        return [line.rstrip() for line in self.screen.display if line.strip()]

    def wait(self, condition):
        while not condition(self.lines):
            assert select.select([self.master], [], [], DEADLINE)[0], "\n".join(self.lines)
            data = os.read(self.master, 65536)
            self.raw += data
            self.stream.feed(data)

    def wait_for(self, *wanted):
        """Until each of these is the end of a line on the screen."""
        self.wait(lambda lines: all(any(x.endswith(w) for x in lines) for w in wanted))

    def wait_for_prompt(self):
        self.wait(lambda lines: lines and lines[-1].endswith(PROMPT))

    def start(self, command):
        self.screen.reset()
        self.type(command + "\r")

    def status(self):
        """Waits for the running command to end, and gives its status."""
        self.wait_for_prompt()
        self.type("echo status=$?.\r")
        self.wait(lambda lines: lines[-1] == PROMPT and lines[-2].startswith("status="))
        return int(self.lines[-2][7:-1])

    def echoes(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ECHO)

    def close(self):
        os.close(self.master)
