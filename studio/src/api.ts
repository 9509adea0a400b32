import { EventSourceParserStream } from "eventsource-parser/stream";

/** How soon a change to the file, or to a running thread, shows. */
export const POLL_MS = 1000;

/** The link's token stays with this tab, and leaves the address bar so that no screenshot shows it. */
function takeToken(): string {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("token") ?? "";
}

const token = takeToken();
addEventListener("hashchange", () => location.reload()); // a new launch's link, pasted into this tab

async function request(path: string, init: RequestInit): Promise<Response> {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new Error("The studio is not running. Start it again with tasuki studio, and open its new link.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new Error("This page needs the link that tasuki studio printed. Each launch has its own.");
  }
  const problem = await response.json().catch(() => null);
  throw new Error(problem?.error?.message ?? `The studio answered with status ${response.status}.`);
}

export async function get<Answer>(path: string): Promise<Answer> {
  return (await request(path, {})).json();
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
      throw new Error("The connection to the studio was lost.");
    });
}

export const query = (path: string, values: Record<string, string>) =>
  `${path}?${new URLSearchParams(values)}`;

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
