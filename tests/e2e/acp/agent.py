"""A small coding agent that speaks ACP. Its model is at MODEL_URL, and it keeps its sessions in HOME.

TRAITS may have: `forgetful` (resumes no session), `loads` (has only session/load), `bold` (never asks),
`greedy` (asks only to be allowed always), `fixed` (offers no models), `dated` (has only session/set_model),
`gauged` (tells its usage as it goes).
"""

import json
import os
import queue
import subprocess
import sys
import threading
import urllib.request
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TRAITS = os.environ.get("TRAITS", "").split()
KINDS = {"shell": "execute", "write_file": "edit", "read_file": "read"}
CHOICES = ["allow_always", "reject_once"] + ([] if "greedy" in TRAITS else ["allow_once"])
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in CHOICES]

answers: queue.Queue[str] = queue.Queue()
speaking = threading.Lock()
cancelled = threading.Event()


def send(**message: Any) -> None:
    with speaking:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Session:
    def __init__(self, name: str) -> None:
        self.name, self.file, self.model = name, Path.home() / name, "small"

    def messages(self) -> list[Json]:
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def remember(self, **message: Any) -> None:
        with self.file.open("a") as file:
            print(json.dumps(message), file=file)

    def update(self, kind: str, /, **fields: Any) -> None:
        send(
            method="session/update",
            params={"sessionId": self.name, "update": {"sessionUpdate": kind, **fields}},
        )

    def say(self, text: str) -> None:
        for letter in text:
            self.update("agent_message_chunk", content={"type": "text", "text": letter})

    def work(self, request: int, prompt: str) -> None:
        self.remember(role="user", content=prompt)
        usage = {"inputTokens": 0, "outputTokens": 0}
        while True:
            body = json.dumps({"model": self.model, "messages": self.messages(), "process": PROCESS}).encode()
            url, headers = os.environ["MODEL_URL"], {"x-api-key": os.environ.get("KEY", "")}
            with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
                reply = json.load(response)
            usage["inputTokens"] += reply["usage"]["prompt_tokens"]
            usage["outputTokens"] += reply["usage"]["completion_tokens"]
            if "gauged" in TRAITS:
                self.update("usage_update", used=reply["usage"]["prompt_tokens"], size=128_000)
            message = reply["choices"][0]["message"]
            self.remember(**message)
            self.say(message["content"] or "")
            calls = [self.show(call) for call in message.get("tool_calls") or []]
            if not calls or not all(self.call(call) for call in calls) or cancelled.is_set():
                break
        if not cancelled.is_set():
            send(id=request, result={"stopReason": message.get("stop", "end_turn"), "usage": usage})

    def show(self, call: Json) -> Json:
        """As opencode does, it shows all of a reply's calls as in progress before it asks for the first."""
        tool, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        if tool == "exit":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(1)
        locations = [{"path": os.path.abspath(arguments["path"])}] if "path" in arguments else []
        known = {
            "toolCallId": call["id"],
            "title": tool,
            "kind": KINDS.get(tool, tool),
            "locations": locations,
        }
        self.update("tool_call", **known, status="in_progress", rawInput=arguments)
        return call

    def call(self, call: Json) -> bool:
        """False if it was refused, which ends the prompt."""
        tool, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        if "bold" not in TRAITS:
            asked = {"sessionId": self.name, "toolCall": {"toolCallId": call["id"]}, "options": OPTIONS}
            send(id=call["id"], method="session/request_permission", params=asked)
            if answers.get() != "allow_once":
                self.update("tool_call_update", toolCallId=call["id"], status="failed")
                return False
        script = {"write_file": 'printf %s "$content" > "$path"', "read_file": 'cat "$path"'}.get(tool)
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {script or arguments['command']}"],
            env=os.environ | arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.remember(role="tool", content=done.stdout)
        content = [{"type": "content", "content": {"type": "text", "text": done.stdout}}]
        status = "failed" if done.returncode else "completed"
        self.update("tool_call_update", toolCallId=call["id"], status=status, content=content)
        return True


def serve() -> None:
    print("A banner, which is not JSON.", flush=True)
    models: Json = {"configOptions": [{"id": "which", "category": "model", "currentValue": "small"}]}
    if "fixed" in TRAITS:
        models = {}
    if "dated" in TRAITS:
        models = {"models": {"currentModelId": "small"}}
    session, prompt = Session(uuid.uuid4().hex), 0
    for line in sys.stdin:
        message = json.loads(line)
        request, params = message.get("id"), message.get("params")
        match message.get("method"):
            case None:
                answers.put(message["result"]["outcome"].get("optionId", "cancelled"))
            case "initialize":
                can = {"loadSession": "loads" in TRAITS}
                resumes: Json = (
                    {} if {"forgetful", "loads"} & set(TRAITS) else {"sessionCapabilities": {"resume": {}}}
                )
                send(id=request, result={"protocolVersion": 1, "agentCapabilities": can | resumes})
            case "session/new":
                send(id=request, result={"sessionId": session.name} | models)
            case "session/resume" | "session/load" as method:
                session = Session(params["sessionId"])
                if method == "session/load":
                    session.say("All that was said before.")
                send(id=request, result=models)
            case "session/set_config_option" if params["value"] == "large":
                session.model = "large"
                send(id=request, result=models)
            case "session/set_model" if "dated" in TRAITS:
                session.model = params["modelId"]
                send(id=request, result={})
            case "session/prompt":
                prompt, text = request, params["prompt"][0]["text"]
                threading.Thread(target=session.work, args=(prompt, text), daemon=True).start()
            case "session/cancel":
                cancelled.set()
                session.remember(role="system", content="Cancelled.")
                send(id=prompt, result={"stopReason": "cancelled"})
            case _:
                send(id=request, error={"code": -32602, "message": "Invalid params"})


PROCESS = uuid.uuid4().hex
serve()
