import { Inbox, SearchX } from "lucide-react";
import { useEffect, useState } from "react";
import useSWR from "swr";
import { create } from "zustand";
import { POLL_MS, query } from "../api";
import { showTrace } from "../shell/view";
import { useTeam } from "../team";
import { Placeholder, Waiting } from "../ui/Placeholder";
import { statusWords } from "../ui/status";
import { dateOf } from "../ui/time";
import type { ThreadRow } from "./types";

const TYPING_MS = 200;
const orders = {
  newest: "Newest first",
  oldest: "Oldest first",
  slowest: "Slowest first",
  costliest: "Costliest first",
};
const unfiltered = { search: "", status: "", agent: "", own_only: "", order: "newest" };

const useFilters = create(() => unfiltered);

export function ThreadList({ current }: { current: string }) {
  const filters = useFilters();
  const [search, setSearch] = useState(filters.search);
  useEffect(() => {
    const timer = setTimeout(() => setSearch(filters.search), TYPING_MS);
    return () => clearTimeout(timer);
  }, [filters.search]);
  const chosen = Object.entries({ ...filters, search }).filter(([, value]) => value);
  const readsThreads = !!(search || filters.agent);
  const { data: threads, error } = useSWR<ThreadRow[], Error>(query("threads", Object.fromEntries(chosen)), {
    keepPreviousData: true,
    refreshInterval: readsThreads ? 0 : POLL_MS,
  });

  return (
    <section className="pane threads" aria-label="Threads">
      <Filters />
      {error || !threads ? (
        <Waiting what="the threads" error={error?.message} />
      ) : threads.length ? (
        <ul className="pane-body">
          {threads.map((row) => (
            <Thread key={row.id} row={row} isCurrent={row.id === current} />
          ))}
        </ul>
      ) : chosen.length > 1 ? (
        <Placeholder icon={SearchX} title="No thread matches">
          Try fewer words or filters.
        </Placeholder>
      ) : (
        <Placeholder icon={Inbox} title="No threads yet">
          Chats from the studio and from the command line are kept here.
        </Placeholder>
      )}
    </section>
  );
}

function Filters() {
  const search = useFilters((filters) => filters.search);
  const boxes = useTeam((state) => state.team?.boxes) ?? [];
  const members = boxes.filter(({ kind }) => kind !== "trigger" && kind !== "end");
  return (
    <div className="thread-filters">
      <input
        type="search"
        aria-label="Search threads"
        placeholder="Search threads"
        value={search}
        onChange={(event) => useFilters.setState({ search: event.target.value })}
      />
      <Choice name="status" label="Status" options={[["", "Any status"], ...Object.entries(statusWords)]} />
      <Choice
        name="agent"
        label="Agent"
        options={[["", "Any agent"], ...members.map(({ name }) => [name, name])]}
      />
      <Choice name="own_only" label="Team" options={Object.entries({ "": "Any team", true: "This team" })} />
      <Choice name="order" label="Order" options={Object.entries(orders)} />
    </div>
  );
}

function Choice({
  name,
  label,
  options,
}: {
  name: keyof typeof unfiltered;
  label: string;
  options: string[][];
}) {
  const value = useFilters((filters) => filters[name]);
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => useFilters.setState({ [name]: event.target.value })}
    >
      {options.map(([value, words]) => (
        <option key={value} value={value}>
          {words}
        </option>
      ))}
    </select>
  );
}

function Thread({ row, isCurrent }: { row: ThreadRow; isCurrent: boolean }) {
  return (
    <li>
      <button type="button" aria-current={isCurrent} onClick={() => showTrace(row.id)}>
        <span className="row">
          <strong className="clip">{row.title}</strong>
          {row.is_fork && <span className="tag">Fork</span>}
          {row.other_team && <span className="tag">Another team</span>}
        </span>
        <span className="row muted">
          <span className={`dot ${row.status}`} />
          <span className="clip">
            {statusWords[row.status]} · {row.agent}
          </span>
          <span className="aside">{row.figure}</span>
        </span>
        <span className="row muted">
          <span className="clip mono" title={row.id}>
            {row.id}
          </span>
          <time className="aside">{dateOf(row.updated)}</time>
        </span>
      </button>
    </li>
  );
}
