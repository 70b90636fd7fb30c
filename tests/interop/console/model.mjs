// The outside world of the console's tests: a scripted model that streams, and the services of the pack `wire`.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const PORT = 8099;
export const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script><a href="javascript:alert(3)">x</a>';

const call = (name, given = {}) => ({ name, arguments: JSON.stringify(given) });
const spawn = (item, task) => call("spawn_agent", { role: "reader", item, task });

/** By role. A reply that `stalls` sends its text, and no more until the model is released. */
const SCRIPTS = {
  fixer: [
    { text: "I'll run the tests to see the failure.", calls: [call("shell", { command: "sh test.sh" })] },
    {
      text: "One page goes missing. I'll have the code and the test read side by side.",
      calls: [spawn("code", "Read pages.sh."), spawn("tests", "Read test.sh."), call("wait_agents")],
    },
    {
      text: "The division in `pages.sh` rounds down, so a last page that is not full is never counted.",
      calls: [call("edit_file", { path: "pages.sh", old: "echo $(($1 / 10))", new: "echo $((($1 + 9) / 10))" })],
      stalls: true,
    },
    { text: "The page count now rounds up, so 21 rows take 3 pages." },
  ],
  reader: [{ calls: [call("list_files")] }, { text: "Nothing else depends on the page count." }],
  reviewer: [
    { calls: [call("finish", { status: "pass", findings: "It removes the cause, and leaves the tests alone." })] },
  ],
  writer: [{ text: "Invoices no longer lose their last page." }],
  vandal: [
    {
      text: MARKUP,
      calls: [
        call("write_file", { path: "<b>bold.html", content: MARKUP }),
        call("shell", { command: `cat '<b>bold.html' # \u202e` }),
      ],
    },
    { calls: [call("ask_user", { question: MARKUP })] },
    { text: MARKUP },
  ],
};

/** It says as many words as it was last asked for, and stalls, so that they show only as live text. */
function talk(messages) {
  const count = Number(/Say (\d+) words/.exec(JSON.stringify(messages.at(-1)))[1]);
  return { text: `${"word ".repeat(count)}That is all. `, stalls: true };
}

export class Outside {
  /** The body of each request to the model. */
  asked = [];
  links = [];
  payments = 0;
  #release = Promise.withResolvers();
  #server = createServer(async (request, response) => {
    const body = await json(request);
    if (request.url === "/drop") {
      this.payments += 1;
      request.socket.destroy();
    } else if (request.url === "/tell") {
      this.links.push(body.link);
      response.end();
    } else {
      await this.#reply(body, response);
    }
  });

  async start() {
    await once(this.#server.listen(PORT, "127.0.0.1").unref(), "listening");
  }

  release() {
    this.#release.resolve();
  }

  async #reply(body, response) {
    this.asked.push(JSON.stringify(body));
    const turn = body.messages.filter(({ role }) => role === "assistant").length;
    const role = /You are the (\w+)/.exec(JSON.stringify(body.messages[0]))[1];
    const script = SCRIPTS[role] ?? [talk(body.messages)];
    const { text = "", calls = [], stalls } = script[turn] ?? script.at(-1);
    const send = (delta, rest = {}, finish_reason = null) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], ...rest })}\n\n`);

    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const content of text.split(/(?<= )/)) send({ role: "assistant", content });
    if (stalls) await this.#release.promise;
    for (const [index, called] of calls.entries()) {
      send({ tool_calls: [{ index, id: `call_${turn}_${index}`, type: "function", function: called }] });
    }
    const usage = { prompt_tokens: Math.round(JSON.stringify(body).length / 4), completion_tokens: 40 + text.length };
    send({}, { usage }, calls.length > 0 ? "tool_calls" : "stop");
    response.end("data: [DONE]\n\n");
  }
}
