// The console's main flows. They run in order on one cluster, and later ones look at what earlier ones did.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { MARKUP } from "./model.mjs";
import { eventually, follow, inspect, launch, PHONE, press, see, signIn, TOKEN, tenure, URL, World } from "./world.mjs";

const world = new World();
before(() => world.start());
after(() => world.stop());

const status = (page, text) => see(page.getByRole("heading", { level: 1 }), text);
const card = (page, name) => page.getByRole("article", { name });
const dialog = (page) => page.getByRole("dialog");
let billing;

test("a token signs in, and neither a script nor the cookie alone has it", async (t) => {
  const page = await world.visit(t, URL, { token: null });
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await see(page.getByRole("alert"), "That token is wrong");
  await inspect(page, "sign-in");

  await signIn(page, TOKEN);
  await page.reload();
  await see(page, "No runs yet");
  assert.equal(await page.evaluate(() => document.cookie), "");
  assert.ok(!JSON.stringify(await page.context().storageState()).includes(TOKEN));
  assert.equal(await page.evaluate(async () => (await fetch("v1/projects/default/runs")).status), 401);
  page.removeAllListeners("console");
  await assert.rejects(
    page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>")),
    /TrustedHTML/,
  );

  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});

test("a run is followed live through a lost node, steered, reviewed and approved", async (t) => {
  const page = await world.visit(t, "runs");
  await press(page, "Launch…");
  await dialog(page).getByLabel("Pack").selectOption("billing");
  await press(dialog(page), "Launch");
  const [tasks, agents] = ["Tasks", "Agents"].map((name) => page.getByRole("navigation", { name }));
  await follow(tasks, /fix/);
  billing = /runs\/([\w-]+)/.exec(page.url())[1];
  const talk = page.getByRole("list", { name: "Conversation" });
  await see(talk, "fails in the billing service");
  await see(talk, "21 rows take 3 pages, not 2");
  await see(talk, "Turn 3");
  await see(agents, "tests");
  assert.equal(await tasks.getByRole("link", { name: /release/ }).getAttribute("title"), "After verify, notes");

  // What is half typed must outlive all the updates that a takeover brings.
  await page.getByLabel("Message to fix").fill("Mind the empty");
  await world.serve("west", "engine");
  world.kill("east");
  await see(talk, "Its node was lost");
  await see(talk, "Attempt 2 on west");
  await see(talk.locator(".draft"), "rounds down");
  await page.keyboard.type(" invoice.");
  await page.keyboard.press("Control+Enter");
  await see(talk, "Message by admin");
  await inspect(page, "run-live");
  world.outside.release();

  await see(talk, "It removes the cause");
  await see(card(page, "Approval"), "production");
  assert.ok(world.outside.asked.some((request) => request.includes("Mind the empty invoice.")));
  await inspect(page, "run-waiting");
  await press(card(page, "Approval"), "Approve");
  await status(page, "Succeeded");
});

test("an ended run shows its attempts, its changes and its log, and can be forked", async (t) => {
  const page = await world.visit(t, `runs/${billing}?agent=fix`);
  await see(page, "Quality review");
  await inspect(page, "run");
  await follow(page, "Timeline");
  await page.getByRole("img", { name: /^On east .*abandoned$/ }).waitFor();
  await page
    .getByRole("img", { name: /^On west .*completed$/ })
    .first()
    .waitFor();
  await inspect(page, "timeline");
  await follow(page, "Log");
  await see(page, "approve, by admin");
  await inspect(page, "log");
  await follow(page, "Input and output");
  await see(page, "Deployed billing.");

  await follow(page, "Agents");
  await follow(page, "Changes");
  await see(page.locator(".diff .added"), "echo $((($1 + 9) / 10))");
  await inspect(page, "changes");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download patch")]);
  assert.match(readFileSync(await download.path(), "utf8"), /^-echo \$\(\(\$1 \/ 10\)\)$/m);

  await follow(page, "Conversation");
  await press(page, "Fork after turn 3");
  await dialog(page).getByLabel("Message").fill("Say it in French.");
  await press(dialog(page), "Fork");
  await page.waitForURL((url) => !url.hash.includes(billing));
  await see(page, "It goes on from turn 3");
  await status(page, "Succeeded");
  assert.ok(world.outside.asked.some((request) => request.includes("Say it in French.")));
});

test("a notification's link leads through sign-in to the call in doubt", async (t) => {
  const run = await launch("wire");
  const link = await eventually("a notification", () => world.outside.links[0]);
  const page = await world.visit(t, link, PHONE);
  await see(page.locator(".pending.linked"), "Northwind Paper");
  await inspect(page, "phone-uncertain");

  await press(page, "It happened…");
  await dialog(page).getByLabel("Its result").fill("Receipt 77");
  await inspect(page, "phone-dialog");
  await press(dialog(page), "Record it");
  await status(page, "Succeeded");
  await see(page, "no longer waits");
  assert.deepEqual([(await tenure("show", run)).output, world.outside.payments], ["Receipt 77", 1]);
});

test("the inbox is worked through by keyboard alone", async (t) => {
  const run = await launch("refund");
  const page = await world.visit(t, "runs");
  await page.keyboard.type("gi");
  await see(card(page, "Question"), "Why is this order being refunded?");
  await page.keyboard.type("j");
  await page.keyboard.press("Tab");
  await page.keyboard.type("It arrived in pieces.");
  await page.keyboard.press("Control+Enter");

  await see(card(page, "Approval"), "2500");
  await page.keyboard.type("j");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await see(page, "Nothing waits for you");
  assert.equal((await tenure("wait", run)).output, "The refund has been sent.");
});

test("text from models and tools stays text", async (t) => {
  const page = await world.visit(t, `runs/${await launch("hostile")}`);
  await see(card(page, "Question"), MARKUP);
  await see(page, "# \\u{202e}");
  const shown = { Changes: "<b>bold.html", Log: MARKUP, "Input and output": "<img src=x", Inbox: MARKUP };
  for (const [tab, text] of Object.entries({ Conversation: MARKUP, ...shown })) {
    await follow(page, tab);
    await see(page, text);
    assert.equal(await page.locator("main :is(img, script, b, [href^=javascript])").count(), 0, tab);
  }
});

test("a run is paused, resumed and stopped, and a refusal says why", async (t) => {
  const run = await launch("refund");
  const page = await world.visit(t, `runs/${run}`);
  await see(card(page, "Question"), "Why");
  await press(page, "Pause");
  await card(page, "Halted").waitFor();
  await press(page, "Resume");
  await card(page, "Halted").waitFor({ state: "detached" });
  await press(page, "Stop…");
  await press(dialog(page), "Stop");
  await status(page, "Stopped");

  await follow(page, "Runs");
  await press(page, "Launch…");
  await dialog(page).getByLabel("Pack").selectOption("refund");
  await dialog(page).getByLabel("Parameters").fill("ordre=B-7");
  await press(dialog(page), "Launch");
  await see(dialog(page).getByRole("alert"), "Did you mean order?");
});

test("a viewer is offered nothing to change, and is signed out when the token is revoked", async (t) => {
  const { token } = await tenure("token", "create", "ada", "--role=viewer");
  const page = await world.visit(t, `${URL}/#token=${token}`, { token: null });
  await follow(page, "hostile");
  assert.ok(!page.url().includes(token));
  await see(page, "Your role cannot settle this.");
  await see(page, "Turn 2");
  assert.equal(await page.locator("main button").count(), 0);

  await page.goto(`${URL}/#/other/runs`);
  await see(page.getByRole("alert"), "is not for the project other");
  await tenure("token", "revoke", "ada");
  await page.getByLabel("Token").waitFor();
});

test("the nodes that are up are shown", async (t) => {
  const page = await world.visit(t, "nodes");
  await see(page, "slots busy");
  assert.deepEqual((await page.getByRole("heading", { level: 2 }).allTextContents()).sort(), ["desk", "west"]);
  await inspect(page, "nodes");
});

test("a standing launch shows its firings, past and coming, and is fired and paused", async (t) => {
  const definition = 'name = "nightly"\npack = "refund"\nbudget = { usd = 5, per = "day" }\n';
  writeFileSync("standing.toml", `${definition}triggers = [{ cron = "30 2 29 2 *" }]`);
  await tenure("standing", "apply", "standing.toml");
  const page = await world.visit(t, "standing");
  await follow(page, "nightly");
  await see(page, /Feb 29/);
  assert.equal(await page.getByText(/Feb 29/).count(), 5);
  await press(page, "Fire now…");
  await press(dialog(page), "Fire");
  await status(page, "Waiting");

  await follow(page, "nightly");
  await press(page, "Fire now…");
  await press(dialog(page), "Fire");
  await see(page.getByRole("table"), "Skipped");
  await see(card(page, "Question"), "It holds up 1 firing");
  await inspect(page, "standing");
  await press(page, "Pause");
  await status(page, "Not firing");
  assert.equal((await tenure("standing", "show", "nightly")).enabled, false);
});

test("a standing launch that has failed says why", async (t) => {
  mkdirSync("broken");
  writeFileSync("broken/pack.toml", 'name = "broken"\ntasks.main = { command = "true", each = "7" }');
  writeFileSync("broken.toml", 'name = "broken"\npack = "./broken"');
  await tenure("standing", "apply", "broken.toml");
  await tenure("standing", "fire", "broken", "--detach");
  await see(await world.visit(t, "standing/broken"), /Its last failure: .*must give a list/);
  await see(await world.visit(t, "standing"), /Failures in a row: 1/);
});

test("runs are filtered, and the plots add up to them", async (t) => {
  const [page, runs] = [await world.visit(t, "runs"), await tenure("runs")];
  const rows = (count) => eventually(`${count} rows`, async () => (await page.locator("tbody tr").count()) === count);
  await rows(runs.length);
  await inspect(page, "runs");
  await page.getByLabel("Status").selectOption("waiting");
  await rows(2);
  await page.getByLabel("Standing").selectOption("nightly");
  await page.reload();
  await rows(1);

  await follow(page, "Usage");
  await see(page.locator(".tiles"), "66%");
  const bars = await page.locator(".bar[title]").evaluateAll((all) => all.map((bar) => bar.title).join("\n"));
  const plotted = (pattern) => [...bars.matchAll(pattern)].reduce((sum, [, value]) => sum + Number(value), 0);
  const spent = runs.reduce((sum, run) => sum + run.usage.usd, 0);
  assert.equal(plotted(/: (\d+)$/gm), runs.length);
  assert.ok(spent > 0 && Math.abs(plotted(/: \$([\d.]+)$/gm) - spent) < spent / 10, `${bars} against ${spent}`);
  await inspect(page, "usage");
  await follow(page, "Inbox");
  await see(page, "holds up");
  await inspect(page, "inbox");
});

test("every page fits a phone", async (t) => {
  const page = await world.visit(t, "runs", PHONE);
  const pages = {
    runs: "billing",
    inbox: "holds up",
    "standing/nightly": "Past firings",
    usage: "Outcomes",
    nodes: "west",
  };
  for (const [path, text] of Object.entries({ ...pages, [`runs/${billing}`]: "Quality review" })) {
    await page.goto(`${URL}/#/default/${path}`);
    await see(page, text);
    await inspect(page, `phone-${path.replace(billing, "one").replace("/", "-")}`);
  }
});

test("a page says when its node is away, and goes on when it is back", async (t) => {
  const run = await launch("refund");
  const page = await world.visit(t, `runs/${run}`);
  await see(card(page, "Question"), "Why");
  await see(page, "Turn 1");
  world.kill("desk");
  await see(page.getByRole("alert"), "The node does not answer");
  await world.serve("desk", "controller,history", "127.0.0.1:7700");

  await card(page, "Question").getByLabel("Your answer").fill("It was late.");
  await press(page, "Answer");
  await see(page, "Turn 2");
  assert.equal(await page.getByText("Turn 1", { exact: true }).count(), 1);
});
