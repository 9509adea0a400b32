import { EventSourceParserStream } from "eventsource-parser/stream";

/** How soon a change to the file, or to a running thread, shows. */
export const POLL_MS = 1000;

/** True on the page of `tasuki serve --inbox`, which has no editor. */
export const isServed = location.pathname.endsWith("/inbox/");

// A studio's token ends with its launch, so other tabs may share it. A server's stays with this tab.
const tokens = isServed ? sessionStorage : localStorage;

export const keepToken = (token: string) => tokens.setItem("token", token);

/** The link's token leaves the address bar, so that no screenshot or copied address shows it. */
function takeToken(): boolean {
  const values = new URLSearchParams(location.hash.slice(1));
  const given = values.get("token");
  if (!given) return false;
  keepToken(given);
  values.delete("token");
  history.replaceState(null, "", location.pathname + (values.size ? `#${values}` : ""));
  return true;
}

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload()); // a new launch's link, pasted here

/** The server's answer to a request that it did not carry out. */
export class Refused extends Error {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

const unreachable = isServed
  ? "The server cannot be reached."
  : "The studio is not running. Start it again with tasuki studio, and open its new link.";

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const token = tokens.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new Error(unreachable);
  });
  if (response.ok) return response;
  if (response.status === 401 && !isServed) {
    throw new Error("This page needs the link that tasuki studio printed. Each launch has its own.");
  }
  const problem = await response.json().catch(() => null);
  const message = problem?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new Refused(message, response.status);
}

export async function get<Answer>(path: string): Promise<Answer> {
  return (await request(path)).json();
}

export async function post<Answer>(path: string, body: object = {}): Promise<Answer> {
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Posts, and hands on each server-sent event of the answer. */
export async function stream<Item>(path: string, body: object, onItem: (item: Item) => void) {
  const response = await request(path, { method: "POST", body: JSON.stringify(body) });
  await response.body
    ?.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .pipeTo(new WritableStream({ write: (event) => onItem(JSON.parse(event.data)) }))
    .catch(() => {
      throw new Error("The connection was lost.");
    });
}

export const query = (path: string, values: Record<string, string>) =>
  `${path}?${new URLSearchParams(values)}`;

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
