// Patches, line by line.

import { h } from "../dom.js";
import { count, unmasked } from "../format.js";
import { nothing } from "../parts.js";

/** The download has the rest. */
const MOST_LINES = 3000;

/** @typedef {{kind: "added" | "removed" | "same" | "hunk", text: string, before?: number, after?: number}} Row */

const SIGNS = { added: "+", removed: "−", same: " ", hunk: " " };

/** @param {Row[]} rows @param {boolean} numbered */
function lines(rows, numbered) {
  const line = (/** @type {Row} */ { kind, text, before, after }) =>
    h(
      "div",
      { class: kind },
      numbered && [h("span.gutter", {}, before), h("span.gutter", {}, after)],
      h("span.sign", {}, SIGNS[kind]),
      h("span", {}, unmasked(text.replace(/\r$/, ""))),
    );
  return h("div.diff", {}, rows.map(line));
}

/** What `edit_file` was asked to do. @param {string} old @param {string} now */
export function edit(old, now) {
  /** @param {Row["kind"]} kind @param {string} text */
  const rows = (kind, text) => (text ? text.split("\n", MOST_LINES).map((text) => ({ kind, text })) : []);
  return lines([...rows("removed", old), ...rows("added", now)], false);
}

/** @param {string} patch as git writes it */
export function parse(patch) {
  /** @type {{name: string, note: string, rows: Row[]}[]} */
  const files = [];
  let [before, after] = [0, 0];
  const all = patch.split("\n");
  for (const line of all.slice(0, MOST_LINES)) {
    const file = files.at(-1);
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (line.startsWith("diff --git ")) {
      files.push({ name: /^diff --git "?a\/.* "?b\/(.*?)"?$/.exec(line)?.[1] ?? line, note: "", rows: [] });
    } else if (file && hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.rows.push({ kind: "hunk", text: line });
    } else if (file?.rows.length === 0) {
      file.note +=
        /^(new file|deleted file|new mode .*|rename from .*|GIT binary patch)/.exec(line)?.[1].concat(" ") ?? "";
    } else if (line.startsWith("+")) file?.rows.push({ kind: "added", text, after: after++ });
    else if (line.startsWith("-")) file?.rows.push({ kind: "removed", text, before: before++ });
    else if (line.startsWith(" ")) file?.rows.push({ kind: "same", text, before: before++, after: after++ });
  }
  return { files, leftOut: Math.max(0, all.length - 1 - MOST_LINES) };
}

/** @param {ReturnType<typeof parse>} patch @returns {Child} */
export function diff({ files, leftOut }) {
  if (files.length === 0) return nothing("over", "No changes", "The files are as they were at the start.");
  const each = files.map(({ name, note, rows }) => {
    const tally = (/** @type {Row["kind"]} */ wanted) => rows.filter(({ kind }) => kind === wanted).length;
    const summary = [
      h("strong.mono.clipped", {}, unmasked(name)),
      h("span.muted", {}, note),
      h("span.toned.good.end", {}, `+${tally("added")}`),
      h("span.toned.bad", {}, `−${tally("removed")}`),
    ];
    return h("details.call", { key: name, open: true }, h("summary", {}, summary), lines(rows, true));
  });
  return [each, leftOut > 0 && h("p.muted", {}, `Download the patch for the other ${count(leftOut, "line")}.`)];
}
