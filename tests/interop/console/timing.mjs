// Times the console's pages on small and large runs, from a reload until the last of their content shows.

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { see, tenure, World } from "./world.mjs";

const SAMPLES = 5;
const world = new World();
before(() => world.start());
after(() => world.stop());

/** An agent makes these calls, one list each turn, and then answers. Gives the run's id. */
async function play(turns) {
  mkdirSync("pack", { recursive: true });
  const replies = turns.map((calls) => `{ calls = [${calls.join(", ")}] },`).join("\n");
  writeFileSync("pack/a.toml", `replies = [${replies} { text = "All is done." }]`);
  writeFileSync("pack/b.toml", 'replies = [{ text = "Done." }]');
  writeFileSync(
    "pack/pack.toml",
    `name = "timed"
    agents.a = { script = "a.toml", tools = ["files", "agents"], spawn = ["b"] }
    agents.b.script = "b.toml"
    tasks.main = { agent = "a", prompt = "Go." }`,
  );
  return (await tenure("run", "./pack")).id;
}

async function time(t, what, address, text) {
  const [page, took] = [await world.visit(t, address), []];
  await see(page, text);
  while (took.length < SAMPLES) {
    const began = performance.now();
    await page.reload({ waitUntil: "commit" });
    await see(page, text);
    took.push(performance.now() - began);
  }
  await page.close();
  appendFileSync(process.env.TIMINGS, `${what}: ${Math.round(took.sort((a, b) => a - b)[SAMPLES >> 1])} ms\n`);
}

const call = (tool, args) => `{ tool = "${tool}", arguments = { ${args} } }`;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test("conversations", async (t) => {
  for (const count of [1, 1000]) {
    const run = await play(times(count, () => [call("list_agents", "")]));
    await time(t, `${count} turns`, `runs/${run}?agent=main`, `Turn ${count + 1}`);
  }
});

test("teams", async (t) => {
  for (const count of [1, 150]) {
    const spawns = times(count, (index) => call("spawn_agent", `role = "b", item = "c${index}", task = "Go."`));
    const run = await play([spawns, [call("wait_agents", "")]]);
    await time(t, `${count} children`, `runs/${run}?agent=main`, "Turn 3");
  }
});

test("changes", async (t) => {
  for (const count of [1, 2900]) {
    const lines = times(count, (index) => `line ${index + 1} of the file\\n`).join("");
    const run = await play([[call("write_file", `path = "a", content = "${lines}"`)]]);
    await time(t, `a diff of ${count} lines`, `runs/${run}?agent=main&show=changes`, `line ${count} of the file`);
  }
});

test("lists", async (t) => {
  await time(t, "runs", "runs", "timed");
  await time(t, "usage", "usage", "Outcomes");
  await time(t, "nodes", "nodes", "slots busy");
});
