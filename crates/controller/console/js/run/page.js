// One run, live.

import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, elapsed, sentence, short, spending } from "../format.js";
import * as ui from "../parts.js";
import { pendingCard } from "../pending.js";
import { to } from "../route.js";
import { Watched } from "../scope.js";
import { agentPanel, taskPanel } from "./agent.js";
import { runControls } from "./controls.js";
import { agentOf, follow } from "./feed.js";
import { graph } from "./graph.js";
import { Story } from "./story.js";
import { timeline } from "./timeline.js";
import { branches, tree } from "./tree.js";

const VIEWS = { "": "Agents", timeline: "Timeline", log: "Log", details: "Input and output" };
const MOST_PENDING = 10;

/** @type {Page} */
export function runPage(scope, id) {
  /** @type {Watched<Run>} */
  const watched = new Watched(
    scope,
    (signal) => get(`/runs/${id}`, signal),
    (run) => (run.ended_at ? 30_000 : 1500),
  );
  const story = new Story();
  follow(scope, id, null, {
    take(line) {
      story.take(line);
      if (!watched.value?.ended_at) watched.reload();
    },
  });
  const panelOf = scope.keyed((scope, address) => agentPanel(scope, id, address));
  /** It is chosen once, so that the page does not change under its reader. @type {string | undefined} */
  let usual;

  /** @param {Run} run @param {URLSearchParams} query @returns {Child} */
  const view = (run, query) => {
    const all = branches(run, story);
    const linked = run.pending.find(({ id }) => id === query.get("pending"));
    usual ??= (linked ?? run.pending[0])?.agent ?? all.find(({ agent }) => agent)?.address;
    const chosen = all.find(({ address }) => address === (query.get("agent") ?? usual)) ?? all[0];
    const pending = [...new Set([linked ?? [], run.pending].flat())].slice(0, MOST_PENDING);
    const tab = query.get("view") ?? "";

    const agents = () => {
      if (!chosen) return ui.nothing("idle", "No task has started", "They show up once an engine has read the pack.");
      const { address, agent } = chosen;
      const panel =
        agent || story.stays.has(address)
          ? panelOf(address)(run, chosen, query)
          : taskPanel(address, run.tasks[address]);
      return h("div.workbench", {}, tree(all, address, query.get("find") ?? ""), panel);
    };
    const views = new Map([
      ["timeline", () => timeline(run, story)],
      ["log", () => log(story)],
      ["details", () => details(run, story)],
    ]);
    return [
      head(run),
      query.has("pending") && !linked && ui.callout("good", "What this link was about no longer waits for anyone."),
      run.reason &&
        pending.length === 0 &&
        ui.callout(run.ended_at ? ui.toneOf(run.status) : "warn", sentence(run.reason)),
      run.notify_failure && ui.callout("warn", sentence(`a notification has failed: ${run.notify_failure}`)),
      pending.map((item) => pendingCard(item, { pack: run.pack, linked: item === linked })),
      run.pending.length > pending.length &&
        h("a", { href: to("inbox") }, `All ${run.pending.length} are in the inbox.`),
      Object.keys(run.tasks).length > 1 && graph(run, story, chosen?.address.split("/")[0]),
      h(
        "div.views",
        { key: "views" },
        ui.tabs("view", tab, VIEWS),
        h("div", { key: tab }, (views.get(tab) ?? agents)()),
      ),
    ];
  };
  return (query) => ui.loaded(watched, (run) => view(run, query));
}

/** @param {Run} run */
function head(run) {
  const title = [
    h("a.crumb", { href: to("runs") }, "Runs"),
    run.pack,
    h("span.id", {}, short(run.id)),
    ui.badge(run.status),
  ];
  return [
    ui.heading(title, null, runControls(run)),
    ui.facts({
      Started: ui.ago(run.created_at),
      [run.ended_at ? "Took" : "So far"]: elapsed(run.created_at, run.ended_at),
      "Launched by": run.standing ? h("a", { href: to(`standing/${run.standing}`) }, run.standing) : run.owner,
      Spent: spending(run.usage),
      Revision: run.revision && h("span.mono", {}, short(run.revision)),
    }),
  ];
}

/** @param {Story} story */
function log({ latest, lines }) {
  const rows = ui.table(latest.toReversed(), ({ address, number }) => `${address} ${number}`, {
    "Time.extra": ({ at }) => clock(at),
    "Agent.extra": (line) => agentOf(line) || "run",
    Event: ({ type }) => h("span.mono", {}, type),
    "Text.wide": ({ text }) => h("div.clipped", { title: text.slice(0, 2000) }, text.slice(0, 300)),
  });
  const rest = `These are the newest ${latest.length} of ${lines}. \`tenure logs\` prints them all.`;
  return h("div.card.log", {}, rows, lines > latest.length && ui.callout("over", rest));
}

/** @param {Run} run @param {Story} story */
function details(run, { launch }) {
  const none = h("p.muted", {}, "None.");
  const outputs = Object.entries(run.tasks).filter(([, task]) => task.output !== null);
  return h(
    "div.columns.halves",
    {},
    ui.panel(
      "Parameters",
      ui.fields(launch.params ?? {}) || none,
      h("h2", {}, "Identity"),
      ui.fields({ run: run.id, revision: run.revision }),
    ),
    ui.panel(
      "Output",
      run.output === null ? none : ui.block(run.output),
      Object.keys(run.tasks).length > 1 &&
        outputs.map(([name, task]) => h("details.aside", {}, h("summary", {}, `Of ${name}`), ui.block(task.output))),
    ),
  );
}
