import { Inbox, SearchX } from "lucide-react";
import { useEffect, useState } from "react";
import useSWR from "swr";
import { POLL_MS, query } from "../api";
import { showTrace } from "../shell/view";
import { Placeholder, Waiting } from "../ui/Placeholder";
import type { ThreadRow } from "./types";

const TYPING_MS = 200;
const when = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export function ThreadList({ current }: { current: string }) {
  const [typed, setTyped] = useState("");
  const [search, setSearch] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSearch(typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const { data: threads, error } = useSWR<ThreadRow[], Error>(query("threads", { search }), {
    keepPreviousData: true,
    // A search reads whole threads, so it is not repeated.
    refreshInterval: (rows) => (!search && rows?.some(({ status }) => status === "running") ? POLL_MS : 0),
  });

  return (
    <section className="pane threads" aria-label="Threads">
      <div className="pane-head tall">
        <input
          type="search"
          aria-label="Search threads"
          placeholder="Search threads"
          onChange={(event) => setTyped(event.target.value)}
        />
      </div>
      {error || !threads ? (
        <Waiting what="the threads" error={error?.message} />
      ) : threads.length ? (
        <ul className="pane-body">
          {threads.map(({ id, title, status, agent, updated }) => (
            <li key={id}>
              <button type="button" aria-current={id === current} onClick={() => showTrace(id)}>
                <strong className="clip">{title || id}</strong>
                <span className="row muted">
                  <span className={`dot ${status}`} />
                  <span className="clip">
                    {status} · {agent}
                  </span>
                </span>
                <span className="row muted">
                  <span className="clip mono" title={id}>
                    {id}
                  </span>
                  <time className="aside">{when.format(updated * 1000)}</time>
                </span>
              </button>
            </li>
          ))}
        </ul>
      ) : search ? (
        <Placeholder icon={SearchX} title="No thread matches">
          Try fewer words.
        </Placeholder>
      ) : (
        <Placeholder icon={Inbox} title="No threads yet">
          Chats from the studio and from the command line are kept here.
        </Placeholder>
      )}
    </section>
  );
}
