import { ask, button, field, textBox, toast } from "../actions.js";
import { get, may, Problem, post } from "../api.js";
import { h } from "../dom.js";
import { compact, date, dollars, sentence, short, words } from "../format.js";
import * as ui from "../parts.js";
import { pendingCard } from "../pending.js";
import { go, to } from "../route.js";
import { Watched } from "../scope.js";

const STRIP = 60;
/** An ended run does not change. */
const anHour = () => 3_600_000;

/** @param {{enabled: boolean}} standing */
const state = ({ enabled }) => (enabled ? ui.badge("enabled") : ui.badge("paused", "Not firing"));

/** @param {Firing} firing */
const fate = ({ outcome, decision }) => outcome ?? decision;

/** @type {Page} */
export function standingsPage(scope) {
  /** @type {Watched<StandingBrief[]>} */
  const all = new Watched(scope, (signal) => get("/standing", signal));
  const list = (/** @type {StandingBrief[]} */ all) =>
    ui.table(all, ({ name }) => name, {
      "Name.wide": ({ name, reason, failures }) => [
        ui.rowLink(to(`standing/${name}`), name),
        (reason || failures > 0) && h("div.muted.clipped", {}, reason ?? `Failures in a row: ${failures}`),
      ],
      State: state,
      "Pack.extra": ({ pack, revision }) => [pack, h("span.id", {}, short(revision))],
      "Last firing.extra": ({ last_firing: last }) =>
        last && h("span.inline", {}, ui.mark(fate(last)), ui.ago(last.slot)),
      "Next.number": ({ enabled, next_slot }) => enabled && (next_slot ? ui.ago(next_slot) : "on an event"),
    });
  return () => [
    ui.heading("Standing launches", "Packs that run on a clock, a stream or a webhook."),
    ui.loaded(all, (all) =>
      all.length > 0
        ? h("div.card", {}, list(all))
        : ui.nothing("standing", "No standing launches", "Add one with `tenure standing apply FILE`."),
    ),
  ];
}

/** @type {Page} */
export function standingPage(scope, name) {
  /** @type {Watched<Standing>} */
  const watched = new Watched(scope, (signal) => get(`/standing/${name}`, signal));
  const failureOf = scope.keyed((scope, run) => {
    /** @type {Watched<Run>} */
    const failed = new Watched(scope, (signal) => get(`/runs/${run}`, signal), anHour);
    return failed;
  });
  const lastFailure = (/** @type {Standing} */ { last_failure: run }) => {
    const reason = run && failureOf(run).value?.reason;
    return reason && ui.callout("bad", sentence(`its last failure: ${reason}`));
  };
  return () =>
    ui.loaded(watched, (standing) => [
      ui.heading([h("a.crumb", { href: to("standing") }, "Standing"), name, state(standing)], null, actions(standing)),
      ui.facts({
        Pack: [standing.pack, h("span.id", {}, short(standing.revision))],
        "Applied by": standing.owner,
        "Failures in a row": standing.failures,
      }),
      standing.reason && ui.callout("warn", sentence(standing.reason)),
      lastFailure(standing),
      standing.pending.map((item) => pendingCard(item, { pack: standing.pack })),
      h("div.columns", { key: "terms" }, triggers(standing), coming(standing), memory(standing)),
      firings(standing.firings),
    ]);
}

/** @param {Standing} standing */
function actions({ name, enabled }) {
  const toggle = async (/** @type {string} */ key) => {
    await post(`/standing/${name}/${enabled ? "pause" : "resume"}`, {}, key);
    toast("good", enabled ? "Paused." : "Resumed.");
  };
  return [
    h("a.button", { href: to("runs", { standing: name }) }, "Its runs"),
    may("control") && button(enabled ? "Pause" : "Resume", toggle),
    may("launch") && button("Fire now…", () => fire(name), "primary"),
  ];
}

/** @param {string} name */
function fire(name) {
  const read = (/** @type {string} */ text) => {
    try {
      return JSON.parse(text.trim() || "null");
    } catch {
      throw new Problem(400, "the event is not JSON", "correct it, or leave it empty");
    }
  };
  ask({
    title: `Fire ${name}`,
    about: "The run belongs to the series, with its history and cursor.",
    content: field("Event, as JSON (optional)", textBox({ name: "event", class: "mono" })),
    confirm: "Fire",
    submit: async ({ event }, key) => {
      /** @type {Firing} */
      const { run, decision, reason } = await post(`/standing/${name}/fire`, { event: read(event) }, key);
      if (run) go(to(`runs/${run}`));
      else toast(decision === "queued" ? "good" : "bad", sentence([decision, reason].filter(Boolean).join(": ")));
    },
  });
}

/** @param {Standing} standing */
function triggers({ triggers, budget }) {
  const each = triggers.map(({ source, trouble }) => [
    h("p", {}, ui.prose(source)),
    trouble && ui.callout("bad", sentence(trouble)),
  ]);
  return ui.panel(
    "Triggers",
    each.length > 0 ? each : h("p.muted", {}, "It fires only by hand."),
    budget && spent(budget),
  );
}

/** @param {NonNullable<Standing["budget"]>} budget */
function spent({ limit: { usd, tokens, per }, spent_usd, spent_tokens, renews_at }) {
  return [
    h("h2", {}, `Budget per ${per}`),
    usd !== null && ui.meter(spent_usd, usd, `${dollars(spent_usd)} of ${dollars(usd)}`),
    tokens !== null && ui.meter(spent_tokens, tokens, `${compact(spent_tokens)} of ${compact(tokens)} tokens`),
    h("p.muted", {}, "Renews ", ui.ago(renews_at)),
  ];
}

/** @param {Standing} standing */
function coming({ coming, enabled }) {
  const slot = (/** @type {string} */ time) => h("p.inline", {}, date(time), h("span.muted.end", {}, ui.ago(time)));
  const none = enabled ? "It has no clock." : "None, until it is resumed.";
  return ui.panel("Coming firings", coming.length > 0 ? coming.map(slot) : h("p.muted", {}, none));
}

/** @param {Standing} standing */
function memory({ params, cursor, cursors }) {
  const saved = [cursor !== null && ui.block(cursor), ui.fields(cursors)];
  return ui.panel(
    "Parameters",
    ui.fields(params) || h("p.muted", {}, "None."),
    h("h2", {}, "Cursor"),
    saved.some(Boolean) ? saved : h("p.muted", {}, "None has been saved."),
  );
}

/** @param {Firing[]} all the oldest first */
function firings(all) {
  const pip = (/** @type {Firing} */ firing) =>
    h("i", { class: ui.toneOf(fate(firing)), title: `${date(firing.slot)}: ${words(fate(firing))}` });
  const rows = ui.table(all.toReversed(), ({ number }) => number, {
    Slot: ({ slot }) => date(slot),
    Outcome: (firing) => ui.badge(fate(firing)),
    "Trigger.extra": ({ trigger, by, key }) => [by ? `By ${by}` : words(trigger), key && h("span.id", {}, key)],
    "Run.wide": ({ run, reason }) => [
      run && ui.rowLink(to(`runs/${run}`), h("span.mono", {}, short(run))),
      reason && h("div.muted.clipped", { title: reason }, reason),
    ],
  });
  const strip = h("div.pips.strip", { "aria-hidden": "true" }, all.slice(-STRIP).map(pip));
  return ui.panel("Past firings", all.length > 0 ? [strip, rows] : h("p.muted", {}, "It has not fired yet."));
}
