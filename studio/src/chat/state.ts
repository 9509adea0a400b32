// The conversation beside the canvas. While a turn runs its lines stream in; then Python's record replaces them.
import { create } from "zustand";
import { get, messageOf, POLL_MS, post, query, stream } from "../api";
import { inTurn, useTeam } from "../team";
import type { Conversation, Decision, Line } from "./types";

type State = Conversation & {
  thread: string;
  running: boolean;
  refusal: string;
  /** What is typed but not sent. */
  draft: string;
  /** Answers and edited arguments, by pending call. They outlast their form, which any run takes away. */
  typed: Record<string, string>;
  /** Replies that are still being written, by frame. */
  writing: Record<number, Line>;
  /** The box that has control, and all that the latest turn has passed through. */
  active: string;
  trail: Set<string>;
};

const blank = () => ({
  thread: `studio-${crypto.randomUUID().slice(0, 8)}`,
  status: "",
  pending: [],
  running: false,
  refusal: "",
  typed: {},
  writing: {},
  ...showing([]),
});

export const useChat = create<State>(() => ({ ...blank(), draft: "" }));

/** `running` is true only while this page holds the run's stream. */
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

function withLine({ lines, writing }: State, line: Line): Partial<State> {
  const { [line.frame]: begun, ...others } = writing;
  if (line.kind === "delta") {
    return { writing: { ...others, [line.frame]: { ...line, text: (begun?.text ?? "") + line.text } } };
  }
  const place = lines.findIndex((other) => other.key === line.key);
  return {
    ...showing(place < 0 ? [...lines, line] : lines.with(place, line)),
    active: line.box,
    writing: line.kind === "reply" ? others : writing,
  };
}

/** Changes the state only while `thread` is still the one on show. */
function update(thread: string, change: (state: State) => Partial<State>) {
  useChat.setState((state) => (state.thread === thread ? change(state) : {}));
}

async function stored(thread: string): Promise<Partial<State>> {
  const record = await get<Conversation>(query("chat", { thread })).catch(() => null);
  return record ? { ...record, ...showing(record.lines) } : {};
}

async function load(thread: string) {
  const record = await stored(thread);
  update(thread, () => ({ ...record, running: false, writing: {} }));
}

/** Follows a run whose stream this page does not hold, as after a reload. */
async function catchUp() {
  const isBehind = ({ status, running }: State) => status === "running" && !running;
  const before = useChat.getState();
  if (!isBehind(before)) return;
  const record = await stored(before.thread);
  update(before.thread, (state) => (isBehind(state) ? record : {}));
}

/** False if the turn was refused before it began. */
async function run(action: string, body: object): Promise<boolean> {
  const { thread } = useChat.getState();
  let begun = false;
  useChat.setState({ running: true, refusal: "" });
  await inTurn(async () => {}); // the turn must see the edit that came just before it
  await stream<Line>(`chat/${action}`, { thread, ...body }, (line) => {
    begun = true;
    update(thread, (state) => ({ ...withLine(state, line), pending: [] }));
  }).catch((error) => update(thread, () => ({ refusal: messageOf(error) })));
  await load(thread);
  return begun;
}

export async function send() {
  const { draft: text, thread } = useChat.getState();
  if (isBusy(useChat.getState()) || !text.trim()) return;
  sessionStorage.setItem("thread", thread);
  useChat.setState({ draft: "" });
  if (!(await run("send", { text }))) useChat.setState(({ draft }) => ({ draft: draft || text }));
}

export const resume = (decisions: Record<string, Decision> = {}) => run("resume", { decisions });

export const stop = () =>
  post("chat/stop", { thread: useChat.getState().thread }).catch((error) =>
    useChat.setState({ refusal: messageOf(error) }),
  );

export function startAfresh() {
  sessionStorage.removeItem("thread");
  useChat.setState(blank());
}

export function openThread(thread: string) {
  sessionStorage.setItem("thread", thread);
  useChat.setState({ ...blank(), thread });
  return load(thread);
}

// The reason why the team could not run may be gone once it changes.
useTeam.subscribe(({ team }, before) => team !== before.team && useChat.setState({ refusal: "" }));

setInterval(() => document.hidden || catchUp(), POLL_MS);

const beforeReload = sessionStorage.getItem("thread");
if (beforeReload) openThread(beforeReload);
