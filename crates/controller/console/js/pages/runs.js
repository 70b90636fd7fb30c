import { ask, button, field, textBox } from "../actions.js";
import { get, may, Problem, post } from "../api.js";
import { h } from "../dom.js";
import { elapsed, short, spending, words } from "../format.js";
import { ago, badge, filter, heading, loaded, nothing, rowLink, table, toneOf } from "../parts.js";
import { go, to, varied } from "../route.js";
import { Watched } from "../scope.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "waiting", "manual_required", "succeeded", "failed", "stopped", "timed_out"];
const FILTERS = ["status", "since", "pack", "standing", "owner", "after"];
const MOST_PIPS = 12;

/** @type {Page} */
export function runsPage(scope) {
  /** @type {Watched<StandingBrief[]>} */
  const standings = new Watched(
    scope,
    (signal) => get("/standing", signal),
    () => Infinity,
  );
  /** @type {Watched<{name: string}[]>} */
  const packs = new Watched(
    scope,
    (signal) => get("/packs", signal),
    () => Infinity,
  );
  const runs = scope.keyed((scope, key) => {
    // One more than is shown says whether there is another page.
    const query = { ...JSON.parse(key), limit: PAGE + 1 };
    return new Watched(scope, (signal) => /** @type {Promise<Run[]>} */ (get("/runs", signal, query)));
  });
  return (query) => {
    const chosen = Object.fromEntries(FILTERS.map((name) => [name, query.get(name) ?? ""]));
    const isFiltered = Object.values(chosen).some(Boolean);
    return [
      heading("Runs", null, may("launch") && button("Launch…", () => launch(scope.signal), "primary")),
      filters(chosen, packs.value ?? [], standings.value ?? [], isFiltered),
      loaded(runs(JSON.stringify(chosen)), (runs) => [
        list(runs.slice(0, PAGE), isFiltered),
        pager(runs, chosen.after),
      ]),
    ];
  };
}

/**
 * @param {Record<string, string>} chosen @param {{name: string}[]} packs @param {StandingBrief[]} standings
 * @param {boolean} isFiltered
 */
function filters({ status, since, pack, standing, owner }, packs, standings, isFiltered) {
  /** @param {string} any @param {string[]} values @param {(value: string) => string} label @returns {[string, string][]} */
  const options = (any, values, label) => ["", ...values].map((value) => [value, value ? label(value) : any]);
  const names = (/** @type {{name: string}[]} */ all) => [...new Set(all.map(({ name }) => name))].sort();
  return h(
    "div.filters",
    {},
    filter("status", status, options("Any status", STATUSES, words)),
    filter(
      "since",
      since,
      options("Any time", ["1h", "24h", "7d", "30d"], (span) => `Last ${span}`),
    ),
    filter("pack", pack, options("Any pack", names(packs), String)),
    filter("standing", standing, options("Any source", names(standings), String)),
    owner && filter("owner", owner, options("Any owner", [owner], String)),
    isFiltered && h("a", { href: to("runs") }, "Clear"),
  );
}

/** @param {Run[]} runs @param {boolean} isFiltered */
function list(runs, isFiltered) {
  if (runs.length === 0) {
    return isFiltered
      ? nothing("runs", "No run matches", "Clear a filter to see more.")
      : nothing("runs", "No runs yet", "Start one with `tenure run PACK`, and it shows up here.");
  }
  const rows = table(runs, (run) => run.id, {
    "Run.wide": (run) => [
      rowLink(to(`runs/${run.id}`), run.pack ?? "unreadable", h("span.id", {}, short(run.id))),
      run.reason && h("div.muted.clipped", {}, run.reason),
    ],
    Status: (run) => badge(run.status),
    "Tasks.extra": (run) => progress(Object.values(run.tasks)),
    "Launched by.extra": (run) => run.standing ?? run.owner,
    "Spent.number.extra": (run) => spending(run.usage),
    "Took.number.extra": (run) => elapsed(run.created_at, run.ended_at),
    "Started.number": (run) => ago(run.created_at),
  });
  return h("div.card", {}, rows);
}

/** @param {Task[]} tasks */
function progress(tasks) {
  const label = `${tasks.filter(({ status }) => status === "passed").length} of ${tasks.length} passed`;
  if (tasks.length > MOST_PIPS) return label;
  const begun = (/** @type {Task} */ task) => task.started_at ?? "never";
  const pips = tasks
    .sort((a, b) => begun(a).localeCompare(begun(b)))
    .map((task) => h("i", { class: toneOf(task.status) }));
  return h("span.pips", { role: "img", "aria-label": label, title: label }, pips);
}

/** @param {Run[]} runs @param {string} after */
function pager(runs, after) {
  return h(
    "div.actions",
    {},
    after && h("a.button", { href: varied({ after: null }) }, "Newest"),
    runs.length > PAGE && h("a.button", { href: varied({ after: runs[PAGE - 1].id }) }, "Older"),
  );
}

/** @param {AbortSignal} signal */
async function launch(signal) {
  /** @type {{name: string}[]} */
  const revisions = await get("/packs", signal);
  if (revisions.length === 0)
    throw new Problem(404, "this project has no pack", "store one with `tenure publish PACK`");
  const packs = [...new Set(revisions.map(({ name }) => name))].sort().map((name) => h("option", {}, name));
  ask({
    title: "Launch a run",
    content: [
      field("Pack", h("select", { name: "pack" }, packs)),
      field("Parameters, one a line", textBox({ name: "params", class: "mono", placeholder: "name=value" })),
      field("Model (optional)", h("input", { name: "model" })),
    ],
    confirm: "Launch",
    submit: async ({ pack, params, model }, key) => {
      const run = await post("/runs", { pack, params: readParams(params), model: model || null }, key);
      go(to(`runs/${run.id}`));
    },
  });
}

/** @param {string} text */
function readParams(text) {
  const read = (/** @type {string} */ line) => {
    const [name, ...value] = line.split("=");
    if (value.length === 0) throw new Problem(400, `\`${line}\` has no value`, "write `name=value`");
    return [name.trim(), value.join("=")];
  };
  return Object.fromEntries(
    text
      .split(/\r?\n/)
      .filter((line) => line.trim())
      .map(read),
  );
}
