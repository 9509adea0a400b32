// Drives the official AG-UI client. Each step is a user's message, or the payload for every open interrupt.
import { HttpAgent } from "@ag-ui/client";

const [url, steps] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "t" });
const events = [];
for (const [index, step] of JSON.parse(steps).entries()) {
  const isMessage = typeof step === "string";
  if (isMessage) agent.addMessage({ id: `m${index}`, role: "user", content: step });
  const answer = isMessage ? { status: "cancelled" } : { status: "resolved", payload: step };
  const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...answer }));
  await agent.runAgent(resume.length ? { resume } : {}, { onEvent: ({ event }) => void events.push(event) });
}
console.log(JSON.stringify({ events, messages: agent.messages }));
