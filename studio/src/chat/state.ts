// The conversation beside the canvas. While a turn runs its lines stream in; then Python's record replaces them.
import { create } from "zustand";
import { get, messageOf, post, query, stream } from "../api";
import { inTurn } from "../team";
import type { Conversation, Decision, Line } from "../types";

type State = Conversation & {
  thread: string;
  running: boolean;
  refusal: string;
  /** What is typed but not sent. */
  draft: string;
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
  writing: {},
  ...showing([]),
});

export const useChat = create<State>(() => ({ ...blank(), draft: "" }));

function showing(lines: Line[]) {
  const turn = lines.slice(
    Math.max(
      lines.findLastIndex((line) => line.kind === "user"),
      0,
    ),
  );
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

async function load(thread: string) {
  const stored = await get<Conversation>(query("chat", { thread })).catch(() => null);
  update(thread, () => ({
    ...(stored && { ...stored, ...showing(stored.lines) }),
    running: false,
    writing: {},
  }));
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
  const { draft: text, running, thread } = useChat.getState();
  if (running || !text.trim()) return;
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

const beforeReload = sessionStorage.getItem("thread");
if (beforeReload) openThread(beforeReload);
