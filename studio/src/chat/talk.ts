// One thread on show. While a turn runs its lines stream in; then Python's record replaces them.
import { create, type StoreApi, type UseBoundStore } from "zustand";
import { get, messageOf, POLL_MS, post, query, stream } from "../api";
import { inTurn } from "../team";
import type { Conversation, Decision, Line } from "./types";

export type State = Conversation & {
  thread: string;
  /** This page holds the stream of a run. */
  running: boolean;
  refusal: string;
  /** Something changed that the reader did not ask for. */
  news: string;
  /** A message that is on its way into the run. */
  joining: string;
  /** Replies that are still being written, by frame. */
  writing: Record<number, Line>;
  /** The box that has control, and all that the latest turn has passed through. */
  active: string;
  trail: Set<string>;
};

export type Talk = UseBoundStore<StoreApi<State>>;

export const blank = (thread: string): State => ({
  thread,
  revision: "",
  status: "",
  is_live: false,
  pending: [],
  holder: "",
  jobs: [],
  spent: "",
  other_team: "",
  running: false,
  refusal: "",
  news: "",
  joining: "",
  writing: {},
  ...showing([]),
});

/** It follows its thread, whoever changes that: another tab, a background job or a deadline. */
export function createTalk(thread: string): Talk {
  const talk = create<State>(() => blank(thread));
  const poll = async () => {
    if (!document.hidden && talk.getState().status) await catchUp(talk);
    setTimeout(poll, POLL_MS);
  };
  poll();
  return talk;
}

export const isBusy = ({ running, status }: State) => running || status === "running";

function showing(lines: Line[]) {
  const asked = lines.findLastIndex((line) => line.kind === "user");
  const turn = lines.slice(Math.max(asked, 0));
  return {
    lines,
    active: turn.at(-1)?.box ?? "",
    trail: new Set(turn.flatMap((line) => [line.box, line.arrow])),
  };
}

function withLines(state: Pick<State, "lines" | "writing">, batch: Line[]): Partial<State> {
  const lines = new Map(state.lines.map((line) => [line.key, line]));
  const writing = { ...state.writing };
  for (const line of batch) {
    if (line.kind === "delta") {
      writing[line.frame] = { ...line, text: (writing[line.frame]?.text ?? "") + line.text };
      continue;
    }
    lines.set(line.key, line);
    if (line.kind === "reply") delete writing[line.frame];
  }
  const last = batch.at(-1);
  return { ...showing([...lines.values()]), writing, ...(last && { active: last.box }) };
}

/** Changes the state only while `thread` is still the one on show. */
function update(talk: Talk, thread: string, change: (state: State) => Partial<State>) {
  talk.setState((state) => (state.thread === thread ? change(state) : {}));
}

const stored = (thread: string, known = "") => get<Conversation | null>(query("chat", { thread, known }));

/** A live run's record is never taken as current, so that the next poll follows it. */
const shown = (record: Conversation | null) =>
  record && { ...record, ...showing(record.lines), revision: record.is_live ? "" : record.revision };

async function catchUp(talk: Talk) {
  const before = talk.getState();
  if (before.running) return;
  const record = await stored(before.thread, before.revision).catch(() => null);
  const now = talk.getState();
  if (!record || now.running || now.thread !== before.thread || now.revision !== before.revision) return;
  const gone = now.pending.find(({ id }) => !record.pending.some((asked) => asked.id === id));
  const news = gone ? `${gone.tool} no longer waits for you: it was settled elsewhere.` : now.news;
  talk.setState({ ...shown(record), news });
  if (record.is_live) hold(talk, "follow", {}, record.pending);
}

export async function open(talk: Talk, thread: string) {
  talk.setState(blank(thread));
  try {
    const record = await stored(thread);
    update(talk, thread, (state) => (state.running ? {} : { ...shown(record) }));
    if (record?.is_live && talk.getState().thread === thread) hold(talk, "follow", {}, record.pending);
  } catch (error) {
    update(talk, thread, () => ({ refusal: messageOf(error) }));
  }
}

/** Holds a run's stream to its end, with the cards in `pending` left on show. False if it never began. */
async function hold(talk: Talk, action: string, body: object, pending: State["pending"], onBegun = () => {}) {
  const { thread, running } = talk.getState();
  if (running) return false;
  let begun = false;
  talk.setState({ running: true });
  await inTurn(async () => {}); // the turn must see the edit that came just before it
  await stream<Line[]>(`chat/${action}`, { thread, ...body }, (batch) => {
    const isFirst = !begun;
    begun = true;
    if (isFirst) onBegun();
    update(talk, thread, (state) => ({ ...withLines(isFirst ? blank(thread) : state, batch), pending }));
  }).catch((error) => update(talk, thread, () => ({ refusal: messageOf(error) })));
  const record = await stored(thread).catch(() => null);
  update(talk, thread, () => ({ ...shown(record), running: false, writing: {} }));
  return begun;
}

export function send(talk: Talk, message: object, onBegun: () => void) {
  const { pending } = talk.getState();
  talk.setState({ refusal: "", news: "" });
  const kept = pending.filter((asked) => asked.in_background);
  return hold(talk, "send", message, kept, onBegun);
}

/** Sends a message into the run under way, whose own stream shows it when it joins. False if it was refused. */
export async function steer(talk: Talk, message: { text: string }): Promise<boolean> {
  const { thread } = talk.getState();
  talk.setState({ refusal: "", news: "", joining: message.text || "Your files" });
  const refusal = await post("chat/steer", { thread, ...message }).then(() => "", messageOf);
  update(talk, thread, () => ({ refusal, joining: "" }));
  await catchUp(talk);
  return !refusal;
}

export function resume(talk: Talk, decisions: Record<string, Decision> = {}, onBegun = () => {}) {
  const { pending } = talk.getState();
  talk.setState({ refusal: "", news: "" });
  const kept = pending.filter((asked) => !(asked.id in decisions));
  return hold(talk, "resume", { decisions }, kept, onBegun);
}

/** Asks for something other than a run, and shows the thread as that leaves it. False if it was refused. */
export async function ask(talk: Talk, path: string, body: object = {}): Promise<boolean> {
  const { thread } = talk.getState();
  const refusal = await post(path, { thread, ...body }).then(() => "", messageOf);
  const record = await stored(thread).catch(() => null);
  update(talk, thread, ({ running }) => ({ ...(!running && shown(record)), refusal, news: "" }));
  return !refusal;
}
