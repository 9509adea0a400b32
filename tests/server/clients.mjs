// Drives the official chat clients as a page would. Each line of input is a command, and gets a line in reply.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";

class Chat extends AbstractChat {}

class AiSdkPage {
  constructor({ url, headers, tools = [], context, state }) {
    this.events = [];
    const store = {
      status: "ready",
      messages: [],
      pushMessage: (message) => store.messages.push(structuredClone(message)),
      popMessage: () => store.messages.pop(),
      replaceMessage: (index, message) => store.messages.splice(index, 1, structuredClone(message)),
      snapshot: structuredClone,
    };
    this.state = state;
    const offered = Object.fromEntries(tools.map(({ name, ...rest }) => [name, rest]));
    const body = () => ({ tools: offered, context, state: this.state });
    this.chat = new Chat({
      id: "t",
      state: store,
      transport: new DefaultChatTransport({ api: `${url}/ai-sdk`, headers, body }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        lastAssistantMessageIsCompleteWithToolCalls(chat),
      onToolCall: ({ toolCall }) => void this.events.push(toolCall),
      onData: (part) => {
        this.events.push(part);
        if (part.type === "data-state") this.state = { ...this.state, ...part.data };
      },
    });
  }

  send = (text) => this.chat.sendMessage({ text });
  attach = (text, file) => this.chat.sendMessage({ text, files: [file] });
  edit = (turn, text) => this.chat.sendMessage({ text, messageId: userMessages(this.chat)[turn].id });
  regenerate = (turn) => this.chat.regenerate({ messageId: userMessages(this.chat).at(turn).id });
  stop = () => this.chat.stop();
  follow = () => this.chat.resumeStream();
  load = (messages) => void (this.chat.messages = messages);

  async decide(approved) {
    for (const part of this.#parts((part) => part.state === "approval-requested")) {
      await this.chat.addToolApprovalResponse({ id: part.approval.id, approved });
    }
    await this.#settle();
  }

  async answer(output) {
    for (const part of this.#parts((part) => part.state === "input-available" && !part.providerExecuted)) {
      await this.chat.addToolOutput({ toolCallId: part.toolCallId, output });
    }
    await this.#settle();
  }

  report() {
    const { messages, error } = this.chat;
    const parts = messages.flatMap((message) => message.parts);
    const texts = parts.filter((part) => part.type === "text").map((part) => part.text);
    return { messages, texts, state: this.state, error: error?.message, events: this.events };
  }

  #parts(test) {
    return this.chat.lastMessage.parts.filter(isToolUIPart).filter(test);
  }

  async #settle() {
    do await new Promise((resolve) => setTimeout(resolve, 5));
    while (["submitted", "streaming"].includes(this.chat.status));
  }
}

class AgUiPage {
  constructor({ url, headers, tools, context, state }) {
    this.events = [];
    this.given = { tools, context };
    this.agent = new HttpAgent({ url: `${url}/ag-ui`, threadId: "t", headers, initialState: state });
  }

  send(content) {
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.#run({ status: "cancelled" });
  }

  edit(turn, content) {
    this.agent.setMessages(this.#through(turn).slice(0, -1));
    return this.send(content);
  }

  regenerate(turn) {
    this.agent.setMessages(this.#through(turn));
    return this.#run({ status: "cancelled" });
  }

  stop = () => this.agent.abortRun();
  load = (messages) => this.agent.setMessages(messages);
  decide = (approved) => this.#run({ status: "resolved", payload: { approved } });

  answer(value) {
    for (const toolCallId of this.events.at(-1).outcome.pendingToolCallIds ?? []) {
      this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: value });
    }
    return this.#run({ status: "resolved", payload: value });
  }

  report() {
    const { messages, state } = this.agent;
    const spoken = messages.filter(({ role, content }) => ["user", "assistant"].includes(role) && content);
    const texts = spoken.map((message) => message.content);
    return { messages, texts, state, error: this.error, events: this.events };
  }

  #through(turn) {
    const { messages } = this.agent;
    return messages.slice(0, messages.indexOf(userMessages(this.agent).at(turn)) + 1);
  }

  async #run(answer) {
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...answer }));
    this.error = undefined;
    const subscriber = {
      onEvent: ({ event }) => void this.events.push(event),
      onRunErrorEvent: ({ event }) => void (this.error = event.code === "abort" ? undefined : event.message),
    };
    try {
      await this.agent.runAgent({ ...this.given, ...(resume.length ? { resume } : {}) }, subscriber);
    } catch (error) {
      this.error = error.message;
    }
  }
}

function userMessages({ messages }) {
  return messages.filter((message) => message.role === "user");
}

const warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
console.error = () => {}; // a failed request is in the report
const pages = new Map();

async function carryOut({ id, page, command, args }) {
  if (command === "open") pages.set(page, new { "ai-sdk": AiSdkPage, "ag-ui": AgUiPage }[args[0]](args[1]));
  else await pages.get(page)[command](...args);
  return { id, ...pages.get(page).report(), warnings: warnings.splice(0) };
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  carryOut(request)
    .catch((error) => ({ id: request.id, crash: error.stack }))
    .then((reply) => console.log(JSON.stringify(reply)));
}
