// Vercel's AI SDK, on Node, with the workloads of worker.py: node vercel.mjs PORT SCALE SCRIPT WORKLOAD...
// It has no handoffs. As its docs suggest, one loop changes instructions and tools in `prepareStep`.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [port, scale, words, ...workloads] = process.argv.slice(2);
const script = JSON.parse(words);
const root = `http://127.0.0.1:${port}`;
const WARM_SECONDS = 2; // the compiler needs thousands of runs
const SECONDS = 1;

const transfer = (name) =>
  tool({ description: `Hand off to ${name}.`, inputSchema: z.object({}), execute: async () => "transferred" });
const tools = {
  transfer_to_billing: transfer("billing"),
  transfer_to_support: transfer("support"),
  lookup_invoice: tool({
    description: "Look up an invoice by id.",
    inputSchema: z.object({ invoice_id: z.string() }),
    execute: async ({ invoice_id }) => `${script.INVOICE_MARK} ${invoice_id}`,
  }),
};
const triage = { instructions: script.TRIAGE, activeTools: ["transfer_to_billing", "transfer_to_support"] };
const billing = { instructions: script.BILLING, activeTools: ["lookup_invoice"] };

function modelAt(url) {
  return createOpenAI({ baseURL: `${url}/v1`, apiKey: script.KEY }).chat(script.MODEL);
}

function handoff(url, history = []) {
  const options = {
    model: modelAt(url),
    tools,
    stopWhen: stepCountIs(10),
    prepareStep: ({ steps }) => (steps[0]?.toolCalls[0].toolName === "transfer_to_billing" ? billing : triage),
  };
  return async () => {
    const messages = [...history, { role: "user", content: script.QUESTION }];
    check((await generateText({ ...options, messages })).text, script.ANSWER);
  };
}

function check(got, expected) {
  if (got !== expected) throw new Error(`The run gave ${got}, not ${expected}.`);
}

function cpu() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

async function runFor(seconds, once) {
  const deadline = performance.now() + seconds * scale * 1000;
  let runs = 0;
  for (; runs < 3 || performance.now() < deadline; runs++) await once();
  return runs;
}

async function cpuOfWarmRun(once) {
  await runFor(WARM_SECONDS, once);
  const started = cpu();
  const runs = await runFor(SECONDS, once);
  return (cpu() - started) / runs;
}

const bench = {
  w1: async () => ({ w1: await cpuOfWarmRun(handoff(root)) }),

  async w3() {
    const text = "lorem ipsum dolor sit amet ".repeat(7);
    const history = Array.from({ length: 2000 }, (_, n) => ({
      role: n % 2 ? "assistant" : "user",
      content: `message ${String(n).padStart(4, "0")} ${text}`,
    }));
    return { w3: await cpuOfWarmRun(handoff(root, history)) };
  },

  async w4() {
    const options = { model: modelAt(root), instructions: script.WRITER, prompt: "Go." };
    const once = async () => {
      let deltas = 0;
      for await (const _ of streamText(options).textStream) deltas++;
      check(deltas, script.DELTAS);
    };
    return { w4: (await cpuOfWarmRun(once)) / script.DELTAS };
  },

  async w5() {
    const run = handoff(`${root}/delay/100`);
    await run();
    const [started, wall] = [cpu(), performance.now()];
    await Promise.all(Array.from({ length: Math.round(1000 * scale) }, run));
    return {
      w5: cpu() - started,
      "w5 wall": (performance.now() - wall) / 1000,
      "w5 memory": process.resourceUsage().maxRSS * 1024,
    };
  },

  async w7() {
    await handoff(root)();
    return { w7: cpu() };
  },
};

const figures = {};
for (const workload of workloads) Object.assign(figures, await bench[workload]());
console.log(JSON.stringify(figures));
process.exit(0);
