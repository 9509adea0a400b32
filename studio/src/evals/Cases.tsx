import { CircleCheck, CircleDashed, CircleX, LoaderCircle } from "lucide-react";
import { useState } from "react";
import { addressOfComparison, addressOfStep } from "../shell/address";
import type { CaseRow } from "./types";

const PAGE = 200;
const filters = {
  All: () => true,
  Failed: (row: CaseRow) => row.verdict === "failed",
  Changed: (row: CaseRow) => !!row.change,
};
const verdicts = {
  "": [CircleDashed, "Not run"],
  passed: [CircleCheck, "Passed"],
  failed: [CircleX, "Failed"],
  running: [LoaderCircle, "Running"],
} as const;

export function Cases({ cases, isRunning }: { cases: CaseRow[]; isRunning: boolean }) {
  const [filter, setFilter] = useState<keyof typeof filters>("All");
  const [most, setMost] = useState(PAGE);
  const listed = [...cases.entries()].filter(([, row]) => filters[filter](row));
  return (
    <>
      <fieldset className="row filters" aria-label="Show">
        {(Object.keys(filters) as (typeof filter)[]).map((name) => (
          <button key={name} type="button" aria-pressed={name === filter} onClick={() => setFilter(name)}>
            {name} <span className="muted">{cases.filter(filters[name]).length}</span>
          </button>
        ))}
      </fieldset>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
      <ul className="pane-body cases" aria-label="Cases" tabIndex={0}>
        {listed.slice(0, most).map(([place, row]) => (
          <Case key={place} row={row} isRunning={isRunning} />
        ))}
        {listed.length > most && (
          <li>
            <button type="button" className="button" onClick={() => setMost(most + PAGE)}>
              Show more
            </button>
          </li>
        )}
      </ul>
    </>
  );
}

function Case({ row, isRunning }: { row: CaseRow; isRunning: boolean }) {
  const verdict = row.verdict || (isRunning ? "running" : "");
  const [Icon, words] = verdicts[verdict];
  return (
    <li className={`case ${verdict}`}>
      <Icon
        role="img"
        aria-label={words}
        aria-hidden={false}
        className={verdict === "running" ? "spin" : ""}
      />
      <div>
        <p className="row">
          <strong className="clip">{row.text}</strong>
          {row.change && (
            <span className={`tag ${row.change}`}>{row.change === "fixed" ? "Fixed" : "Broken"}</span>
          )}
        </p>
        <p className="hint">{row.expects.join(" · ")}</p>
        {row.differences.map(({ check, expected, got }) => (
          <p key={check + expected + got} className="difference">
            {check}: {expected ? `expected ${expected}, got ${got}` : got}
          </p>
        ))}
      </div>
      {row.thread && row.thread_before && (
        <a href={addressOfComparison(row.thread, row.thread_before)}>Compare with the run before</a>
      )}
      {row.thread && <a href={addressOfStep(row.thread, "")}>Open the trace</a>}
    </li>
  );
}
