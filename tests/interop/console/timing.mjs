// Times the console's pages on small and large runs, until the last of their content is there and the screen is drawn.

import assert from "node:assert/strict";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { see, TOKEN, tenure, URL, World } from "./world.mjs";

const SAMPLES = 5;
const world = new World();
before(() => world.start());
after(() => world.stop());

/** An agent makes these calls, one list each turn, and then answers. Gives the run's id. */
async function play(turns, taskKeys = "") {
  mkdirSync("pack", { recursive: true });
  const replies = turns.map((calls) => `{ calls = [${calls.join(", ")}] },`).join("\n");
  writeFileSync("pack/a.toml", `replies = [${replies} { text = "All is done." }]`);
  writeFileSync("pack/b.toml", 'replies = [{ text = "Done." }]');
  writeFileSync(
    "pack/pack.toml",
    `name = "timed"
    agents.a = { script = "a.toml", tools = ["files", "shell", "agents"], spawn = ["b"] }
    agents.b.script = "b.toml"
    [tasks.main]
    agent = "a"
    prompt = "Go."
    ${taskKeys}`,
  );
  return (await tenure("run", "./pack")).id;
}

/** The page looks at each frame. Its driver would look only twice a second. */
async function drawn(page, text, within = "body") {
  const isThere = ([text, within]) => document.querySelector(within)?.textContent.includes(text);
  await page.waitForFunction(isThere, [text, within]);
  await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
}

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function report(what, sample) {
  const took = [];
  while (took.length < SAMPLES) took.push(await sample());
  appendFileSync(process.env.TIMINGS, `${what}: ${Math.round(took.sort((a, b) => a - b)[SAMPLES >> 1])} ms\n`);
}

/** From a reload. */
async function time(t, what, address, text) {
  const page = await world.visit(t, address, { bypassCSP: true });
  await see(page, text);
  await report(what, () => timed(() => page.reload({ waitUntil: "commit" }).then(() => drawn(page, text))));
  await page.close();
}

async function post(route, body) {
  const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
  const answer = await fetch(`${URL}/v1/projects/default/${route}`, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
  });
  assert.ok(answer.ok, await answer.clone().text());
  return answer.json();
}

const call = (tool, args) => `{ tool = "${tool}", arguments = { ${args} } }`;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test("conversations", async (t) => {
  for (const count of [1, 1000]) {
    const run = await play(times(count, () => [call("list_agents", "")]));
    await time(t, `${count} turns`, `runs/${run}?agent=main`, `Turn ${count + 1}`);
  }
});

test("streamed replies", async (t) => {
  mkdirSync("chat");
  writeFileSync(
    "chat/pack.toml",
    'name = "chat"\nagents.a.instructions = "You are the talker."\ntasks.main.command = "true"',
  );
  await tenure("publish", "./chat");
  for (const count of [10, 20000]) {
    await report(`a streamed reply of ${count} words`, async () => {
      const { id } = await post("runs?wait=60s", { pack: "chat", chat: true });
      const page = await world.visit(t, `runs/${id}?agent=main`, { bypassCSP: true });
      await see(page, "attempt 1");
      const ask = () => post(`runs/${id}/message`, { text: `Say ${count} words.` });
      return timed(() => ask().then(() => drawn(page, "That is all.", ".draft"))).finally(() => page.close());
    });
  }
});

test("shell calls", async (t) => {
  for (const count of [1, 50]) {
    const run = await play(times(count, () => [call("shell", 'command = "seq 5000"')]));
    await time(t, `${count} shell calls`, `runs/${run}?agent=main`, `Turn ${count + 1}`);
  }
});

test("Missions", async (t) => {
  for (const count of [1, 20]) {
    const checks = times(count, (index) => `echo check ${index + 1} of all`);
    const run = await play([], `mission.checks = ${JSON.stringify(checks)}`);
    await time(t, `a Mission with ${count} checks`, `runs/${run}?agent=main`, checks.at(-1));
  }
});

test("firings", async (t) => {
  await play([]);
  for (const count of [1, 100]) {
    await post("standing", { name: `s${count}`, pack: "timed", overlap: "allow" });
    let newest;
    for (let fired = 0; fired < count; fired++) newest = await post(`standing/s${count}/fire`, {});
    await tenure("wait", newest.run);
    await time(t, `${count} firings`, `standing/s${count}`, newest.run.slice(0, 8));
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
