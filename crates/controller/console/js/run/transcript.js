// Folds one agent's lines into a conversation: each reply with its calls, and each call with its result.

import { agentOf } from "./feed.js";

/** The journal has the rest, and `tenure logs` prints it. */
const ENTRIES_KEPT = 10_000;

/** These say nothing that the conversation does not show in another way. Nor does a Mission's decision that it is
 * complete, since its change of state follows. */
const QUIET = ["chat.listening", "call.started", "call.ended", "files.saved"];
const STEPS_OF_A_CALL = ["call.started", "call.deferred", "call.uncertain", "call.ended"];

/**
 * @typedef {{tool: string, arguments: unknown, status: string, key?: string, result?: string,
 *   started?: string, ended?: string}} Call
 * @typedef {{line: Line, calls: Call[]}} Entry
 */

export class Transcript {
  /** @type {Entry[]} */
  entries = [];
  /** The reply that the model is writing.
   * @type {{attempt: string, turn: number, text: string, bytes: number} | undefined} */
  draft;
  /** The turns in which files changed. @type {Set<number>} */
  changes = new Set();
  /** How many turns a fork took over. Their lines are in another run. @type {number | undefined} */
  inherited;
  /** Those of the last reply, and the runtime's own since then. @type {Call[]} */
  #calls = [];
  #answered = 0;
  /** The one that the lines have come to. Live text may already be its successor's. */
  #attempt = "";
  #abandoned = "";

  /** @param {string} agent */
  constructor(agent) {
    this.agent = agent;
  }

  /** @param {Line} line */
  take(line) {
    if (agentOf(line) !== this.agent) return;
    const { type, data } = line;
    if (type === "model.asked") {
      this.inherited ??= data.turn - 1;
      if (this.draft?.turn !== data.turn) this.draft = { attempt: this.#attempt, turn: data.turn, text: "", bytes: 0 };
    } else if (type === "model.replied") {
      this.draft = undefined;
      this.#answered = data.turn;
      this.#calls = data.calls.map((/** @type {Call & {withheld: string | null}} */ { withheld, ...call }) =>
        withheld === null ? { ...call, status: "pending" } : { ...call, status: "withheld", result: withheld },
      );
      this.#add(line, [...this.#calls]);
    } else {
      if (type === "attempt.started") this.#attempt = data.attempt;
      if (type === "attempt.abandoned") this.#abandoned = this.#attempt;
      const hasFailed = type === "model.failed" && this.draft?.attempt === this.#attempt;
      if (hasFailed || ["agent.halted", "agent.ended"].includes(type)) this.draft = undefined;
      if (type === "model.said" && this.draft) this.draft.text = "";
      if (STEPS_OF_A_CALL.includes(type)) this.#advance(line);
      if (data.checkpoint && data.turn !== undefined) this.changes.add(data.turn);
      if (!QUIET.includes(type) && data.decision !== "complete") this.#add(line, []);
    }
  }

  /** Text and lines come by different ways, so a piece can be early or late. @param {LiveText} piece */
  hear({ agent, attempt, turn, offset, text }) {
    if (agent !== this.agent || turn <= this.#answered || attempt === this.#abandoned) return;
    if (offset === 0 || this.draft?.turn !== turn || this.draft.attempt !== attempt)
      this.draft = { attempt, turn, text: "", bytes: 0 };
    this.draft.text += offset === this.draft.bytes ? text : `…${text}`;
    this.draft.bytes = offset + new TextEncoder().encode(text).length;
  }

  /** @param {Line} line @param {Call[]} calls */
  #add(line, calls) {
    if (this.entries.push({ line, calls }) > ENTRIES_KEPT) this.entries.shift();
  }

  /** @param {Line} line about a call */
  #advance(line) {
    const { type, at, text, data } = line;
    const call = this.#find(line);
    Object.assign(call, { key: data.key, arguments: data.arguments });
    if (type === "call.started") Object.assign(call, { status: "running", started: at });
    if (type === "call.uncertain" || type === "call.deferred") call.status = "waiting";
    if (type === "call.ended")
      Object.assign(call, { status: data.is_error ? "failed" : "passed", result: text, ended: at });
  }

  /** A command task's call and a Mission's checks were asked for by no reply. @param {Line} line */
  #find(line) {
    const { key, tool, arguments: given } = line.data;
    const open = this.#calls.filter((call) => call.tool === tool && !call.ended);
    const isAlike = (/** @type {Call} */ call) => JSON.stringify(call.arguments) === JSON.stringify(given);
    const byKey = () =>
      open.find((call) => call.key === key) ?? open.find((call) => call.status === "pending" && isAlike(call));
    // An outside agent's calls have no keys, and their arguments may be filled in after they start.
    const byLikeness = () => (line.type === "call.started" ? undefined : (open.find(isAlike) ?? open[0]));
    const known = key ? byKey() : byLikeness();
    if (known) return known;
    /** @type {Call} */
    const call = { tool, arguments: given, status: "pending" };
    this.#calls.push(call);
    this.#add({ ...line, type: "call.started" }, [call]);
    return call;
  }
}
