// How log lines fold into a conversation, in the cases that the flows do not bring about.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Transcript } from "../../../crates/controller/console/js/run/transcript.js";

function fold(...lines) {
  const transcript = new Transcript("main");
  for (const [index, [type, data, text = ""]] of lines.entries()) {
    transcript.take({ at: "2027-01-01T00:00:00Z", address: "run/main", number: index + 1, type, text, data });
  }
  return transcript;
}

const calls = ({ entries }) => entries.flatMap(({ calls }) => calls.map(({ status, result }) => `${status} ${result}`));

test("like calls of one reply each get their own result, also when one is made again", () => {
  const read = { tool: "read_file", arguments: { path: "a" }, turn: 1 };
  const asked = [null, "Refused.", null].map((withheld) => ({ ...read, withheld }));
  const transcript = fold(
    ["model.replied", { turn: 1, calls: asked }],
    ["call.started", { ...read, key: "one" }],
    ["call.started", { ...read, key: "two" }],
    ["call.ended", { ...read, key: "two", is_error: true }, "second"],
    ["call.started", { ...read, key: "one" }],
    ["call.ended", { ...read, key: "one", checkpoint: "c" }, "first"],
  );
  assert.deepEqual(calls(transcript), ["passed first", "withheld Refused.", "failed second"]);
  assert.deepEqual([...transcript.changes], [1]);
});

test("an outside agent's calls, which have no keys, are shown too", () => {
  const execute = (command) => ({ tool: "execute", arguments: { command }, turn: 1 });
  const transcript = fold(
    ["call.started", execute(undefined)],
    ["call.started", execute("b")],
    ["call.ended", execute("b"), "second"],
    ["call.ended", execute("a"), "first"],
    ["files.saved", { turn: 1, checkpoint: "c" }],
  );
  assert.deepEqual(calls(transcript), ["passed first", "passed second"]);
  assert.deepEqual([...transcript.changes], [1]);
});

test("live text that comes after its reply is dropped", () => {
  const transcript = fold(["model.asked", { turn: 1 }], ["model.replied", { turn: 1, calls: [] }, "Done."]);
  transcript.hear({ agent: "main", turn: 1, offset: 0, text: "Do" });
  assert.equal(transcript.draft, undefined);
});

test("a takeover drops the lost attempt's live text, and keeps its successor's that came early", () => {
  const draftAfter = (attempt) => {
    const transcript = fold(["attempt.started", { attempt: "lost" }], ["model.asked", { turn: 1 }]);
    transcript.hear({ agent: "main", attempt, turn: 1, offset: 0, text: "Well" });
    for (const type of ["attempt.abandoned", "model.failed", "attempt.started", "model.asked"]) {
      transcript.take({ address: "run/main", type, data: { turn: 1, attempt: "successor" } });
    }
    transcript.hear({ agent: "main", attempt: "lost", turn: 1, offset: 4, text: " then" });
    return transcript.draft.text;
  };
  assert.deepEqual(["lost", "successor"].map(draftAfter), ["", "Well"]);
});
