"""The adapter interface and the process plumbing behind it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, TypeVar

from .client import HttpError

T = TypeVar("T")

CACHE = Path(os.environ["AGENT_PEERS_CACHE"])

# Sent with every model request.
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "record",
            "description": "Records a key.",
            "parameters": {
                "type": "object",
                "properties": {"key": {"type": "string"}},
                "required": ["key"],
            },
        },
    }
]

_ports_given: set[int] = set()


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def output(*argv: str | Path) -> str:
    """What a short command prints."""
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


async def until(
    attempt: Callable[[], Awaitable[T]],
    timeout: float = 60,
    errors: tuple[type[Exception], ...] = (OSError, HttpError),
    interval: float = 0.05,
) -> T:
    """Repeats `attempt` until it raises none of `errors`."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return await attempt()
        except errors:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(interval)


@dataclass
class Child:
    role: str
    argv: Sequence[str | Path]
    env: dict[str, str]
    log: Path
    user: int | None
    stop_signal: signal.Signals
    process: subprocess.Popen[bytes] = field(init=False)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.argv,
                env=self.env,
                cwd=self.log.parent if self.user is None else "/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self.user,
                group=self.user,
                extra_groups=None if self.user is None else [],
                start_new_session=True,
            )

    def send(self, sig: signal.Signals) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, sig)


class Peer(ABC):
    """One system under test. An adapter file defines a subclass named `Adapter`."""

    #: Options that `--set NAME=VALUE` may change.
    defaults: ClassVar[dict[str, str]] = {}

    def __init__(self, run_dir: Path, stub_port: int, options: dict[str, str]) -> None:
        if unknown := options.keys() - self.defaults.keys():
            raise ValueError(f"unknown options {sorted(unknown)}, known: {sorted(self.defaults)}")
        self.options = self.defaults | options
        self.run_dir = run_dir
        self.data_dir = run_dir / "data"
        self.data_dir.mkdir()
        self.stub_port = stub_port
        self.stub_url = f"http://127.0.0.1:{stub_port}"
        self.children: list[Child] = []
        self._wrapper: list[str] = []

    def slow_the_disk(self, delay_ms: int) -> None:
        """Makes every sync take this much longer, in the processes that are spawned from now on."""
        syncs = "fsync,fdatasync"
        inject = f"--inject={syncs}:delay_exit={delay_ms}ms"
        # strace stops a thread at every call until it has made a traced one. Each makes one of these first.
        trace = f"--trace={syncs},set_robust_list,sigaltstack"
        self._wrapper = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, trace, inject]

    @abstractmethod
    async def start(self) -> None:
        """Starts every process on empty storage and returns once jobs are accepted."""

    @abstractmethod
    async def submit(self, job: str, prompt: str) -> str:
        """Runs one agent and returns its final text, waiting through a worker crash."""

    def versions(self) -> dict[str, str]:
        return {}

    def pids(self) -> dict[str, list[int]]:
        """The processes charged to this peer, by role. Their descendants count too."""
        roles: dict[str, list[int]] = {}
        for child in self.children:
            roles.setdefault(child.role, []).append(child.process.pid)
        return roles

    def data_dirs(self) -> list[Path]:
        """The folders whose growth counts as stored bytes."""
        return [self.data_dir]

    async def crash_worker(self) -> None:
        """kill -9 every process of role "worker", then start each again at once."""
        workers = [child for child in self.children if child.role == "worker"]
        if not workers:
            raise RuntimeError('no process has the role "worker"')
        for worker in workers:
            worker.send(signal.SIGKILL)
        for worker in workers:
            worker.process.wait()
            worker.start()

    async def stop(self) -> None:
        for child in reversed(self.children):
            child.send(child.stop_signal)
            try:
                child.process.wait(10)
            except subprocess.TimeoutExpired:
                child.send(signal.SIGKILL)

    def spawn(
        self,
        role: str,
        argv: Sequence[str | Path],
        env: dict[str, str] | None = None,
        *,
        user: int | None = None,
        stop_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        """Starts a process that is measured, logged to the run folder and ended by `stop`.

        It inherits almost no environment, so that no ambient key switches on a cloud service.
        """
        inherited = ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "AGENT_PEERS_CACHE")
        base = {name: os.environ[name] for name in inherited if name in os.environ} | {
            "HOME": str(self.run_dir),
            "DO_NOT_TRACK": "1",
            "STUB_URL": self.stub_url,
            "TOOLS": json.dumps(TOOLS, separators=(",", ":")),
        }
        log = self.run_dir / f"{role}-{len(self.children)}.log"
        child = Child(role, [*self._wrapper, *argv], base | (env or {}), log, user, stop_signal)
        child.start()
        self.children.append(child)
