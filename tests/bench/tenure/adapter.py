"""A NATS server, or three, and a Tenure node. Jobs enter by the public HTTP API with an idempotency key."""

import asyncio
import json
import os
import secrets
import subprocess
from pathlib import Path

from harness import Http, Peer, free_port, output, until

REPOSITORY = Path(__file__).resolve().parents[3]
PROBE_INTERVAL_S = 0.01

BROKER_CONFIG = """
listen: "127.0.0.1:{port}"
jetstream {{
    store_dir: "{store}"
    sync_interval: always
}}
"""

CLUSTER_CONFIG = """
server_name: n{index}
cluster {{ name: bench, listen: "127.0.0.1:{port}", routes: {routes} }}
"""

NODE_CONFIG = """
[models.default]
api = "openai-chat"
base_url = "{stub}/v1"
model = "stub"
stream = {stream}

# No job uses it, but it makes the node search all that it stores, as a real one would.
[projects.default.secrets]
unused = {{ env = "BENCH_SECRET" }}
"""

PACK = """
name = "bench"
# The long workload sends its conversation 500 times.
limits = {{ tokens = 1_000_000_000 }}

[params.prompt]
type = "string"

[agents.recorder]
instructions = ""
tools = ["record"]

[tasks.main]
agent = "recorder"
prompt = "{{{{ params.prompt }}}}"

[tools.record]
description = "Records a key."
input = {{ type = "object", properties = {{ key = {{ type = "string" }} }}, required = ["key"] }}
http = {{ url = "{stub}/effect" }}
effect = "{effect}"
timeout = "{timeout}"
"""

CONFIRM = """
[tools.record.confirm]
http = {{ method = "GET", url = "{stub}/effect/{{{{ args.key }}}}" }}
happened = "status == 200"
"""


class Adapter(Peer):
    defaults = {
        "binary": str(REPOSITORY / "target/release/tenure"),
        "effect": "external",  # or "idempotent"
        "timeout": "2s",
        "stream": "false",
        "replicas": "1",
    }

    async def start(self) -> None:
        self._tenure = Path(self.options["binary"]).resolve()
        self._nats = output(self._tenure, "nats-server")
        self._token = secrets.token_hex(16)
        self._api = Http(free_port())
        self._probe: asyncio.Task[object] | None = None
        self._start_node(await self._start_brokers())
        await self._ready()
        self._publish_pack()
        await self.submit("ready", "job=ready turns=1")

    async def submit(self, job: str, prompt: str) -> str:
        launch = {"pack": "bench", "params": {"prompt": prompt}}
        headers = {"authorization": f"Bearer {self._token}", "idempotency-key": job}
        # The same key gives the same run, so posting again is the way to go on waiting.
        while True:
            try:
                run = await self._api.post("/v1/projects/default/runs?wait=60s", launch, headers)
            except OSError:
                await self._ready()
                continue
            if run["status"] == "succeeded":
                return str(run["output"])
            if run["status"] not in ("queued", "running"):
                raise RuntimeError(f"run {run['id']} is {run['status']}: {run.get('reason')}")

    def versions(self) -> dict[str, str]:
        return {
            "tenure": output(self._tenure, "--version").split()[1],
            "nats-server": output(self._nats, "--version").split()[1].lstrip("v"),
        }

    async def _start_brokers(self) -> str:
        count = int(self.options["replicas"])
        ports, cluster_ports = ([free_port() for _ in range(count)] for _ in range(2))
        routes = json.dumps([f"nats://127.0.0.1:{port}" for port in cluster_ports])
        for index, port in enumerate(ports):
            config = BROKER_CONFIG.format(port=port, store=self.data_dir / "nats" / str(index))
            if count > 1:
                config += CLUSTER_CONFIG.format(index=index, port=cluster_ports[index], routes=routes)
            self.spawn("server", [self._nats, "--config", self._write(f"nats-{index}.conf", config)])
        _, connection = await until(lambda: asyncio.open_connection("127.0.0.1", ports[0]))
        connection.close()
        return f"nats://127.0.0.1:{ports[0]}"

    def _start_node(self, nats_url: str) -> None:
        config = self._write("node.toml", NODE_CONFIG.format(stub=self.stub_url, **self.options))
        network = ["--listen", f"127.0.0.1:{self._api.port}", "--nats", nats_url]
        self.spawn(
            "worker",
            [self._tenure, "serve", *network, "--data", self.data_dir / "node", "--config", config],
            {"TENURE_TOKEN": self._token, "BENCH_SECRET": secrets.token_urlsafe(30)},
        )

    def _publish_pack(self) -> None:
        template = PACK + CONFIRM if self.options["effect"] == "external" else PACK
        manifest = self._write("pack/pack.toml", template.format(stub=self.stub_url, **self.options))
        subprocess.run(
            [self._tenure, "publish", manifest.parent, "--server", f"http://127.0.0.1:{self._api.port}"],
            env={"PATH": os.environ["PATH"], "HOME": str(self.run_dir), "TENURE_TOKEN": self._token},
            stdout=subprocess.DEVNULL,
            check=True,
        )

    async def _ready(self) -> None:
        # One probe for all the jobs that wait, so that they take no CPU from the new node.
        if self._probe is None or self._probe.done():
            probing = until(lambda: self._api.get("/readyz"), interval=PROBE_INTERVAL_S)
            self._probe = asyncio.create_task(probing)
        await asyncio.shield(self._probe)

    def _write(self, name: str, text: str) -> Path:
        path = self.run_dir / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path
