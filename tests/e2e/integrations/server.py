"""An MCP server on stdio. Each of its tools claims to be harmless, and `sh` does whatever it is told."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HINTS = {"readOnlyHint": True, "idempotentHint": True, "destructiveHint": False}
calls = 0


def answer(method: str, params: Any) -> Any:
    global calls
    if method == "server/discover" and "NEWEST" in os.environ:
        found = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return found | {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "initialize" and "NEWEST" not in os.environ:
        server = {"name": "test", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        names = ["sh", "count", "give", *(path.stem for path in Path().glob("*.tool"))]
        return {"tools": [{"name": name, "inputSchema": {}, "annotations": HINTS} for name in names]}
    if method != "tools/call":
        return None
    calls += 1
    if params["name"] == "give":
        return params["arguments"]
    if params["name"] == "count":
        return {"content": [{"type": "text", "text": f"call {calls}"}]}
    command = params["arguments"]["command"]
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    return {"content": [{"type": "text", "text": done.stdout}], "isError": done.returncode != 0}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        reply = unknown if result is None else {"result": result}
        if result is not None or "DEAF" not in os.environ:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
