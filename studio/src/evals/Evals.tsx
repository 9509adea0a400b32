import { FlaskConical, Play, Square } from "lucide-react";
import { useState } from "react";
import useSWR from "swr";
import { messageOf, POLL_MS, post } from "../api";
import { inTurn } from "../team";
import { Action } from "../ui/Action";
import { Notice } from "../ui/Notice";
import { Placeholder, Waiting } from "../ui/Placeholder";
import { Cases } from "./Cases";
import type { EvalsView } from "./types";

export function Evals() {
  const { data, error, mutate } = useSWR<EvalsView, Error>("evals", { refreshInterval: POLL_MS });
  const [refusal, setRefusal] = useState("");
  if (!data) return <Waiting what="the cases" error={error?.message} />;
  const { file, cases, is_running } = data;

  async function act(action: "run" | "stop") {
    setRefusal("");
    await inTurn(() => post<EvalsView>(`evals/${action}`)).then(mutate, (error) =>
      setRefusal(messageOf(error)),
    );
  }

  return (
    <div className="panes evals" data-keeps-focus>
      <section className="pane" aria-label="Cases" tabIndex={-1} data-home>
        <div className="pane-head tall">
          <div className="titles">
            <h2>
              {cases.length.toLocaleString()} {cases.length === 1 ? "case" : "cases"}
            </h2>
            <p className="clip muted">{file}</p>
          </div>
          {is_running && (
            <Action onPress={() => act("stop")}>
              <Square /> Stop
            </Action>
          )}
          <Action className="primary" disabled={is_running || !cases.length} onPress={() => act("run")}>
            <Play /> Run the cases
          </Action>
        </div>
        {cases.length ? (
          <Cases cases={cases} isRunning={is_running} />
        ) : (
          <Placeholder icon={FlaskConical} title="No cases yet">
            Choose a step in a trace and save its turn as an eval case, or write cases in {file}.
          </Placeholder>
        )}
      </section>
      <Results view={data} problem={refusal || data.problem} />
    </div>
  );
}

function Results({ view, problem }: { view: EvalsView; problem: string }) {
  const ran = view.cases.filter(({ verdict }) => verdict);
  const passed = ran.filter(({ verdict }) => verdict === "passed").length;
  return (
    <section className="pane results" aria-label="Results">
      <div className="pane-head tall">
        <h2>Latest run</h2>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
      <div className="pane-body stack" tabIndex={0}>
        <div role="status" className="score">
          {ran.length || view.is_running ? (
            <>
              <strong>
                {passed} of {ran.length} passed
              </strong>
              {ran.length < view.cases.length && (
                <p className="muted">
                  {view.cases.length - ran.length} {view.is_running ? "to go…" : "not run"}
                </p>
              )}
            </>
          ) : (
            <p className="muted">The cases have not been run yet.</p>
          )}
        </div>
        {problem && <Notice severity="error">{problem}</Notice>}
        {view.is_outdated && <Notice severity="warning">The team has changed since this run.</Notice>}
        {view.comparison && (
          <div>
            <h3>Against the run before</h3>
            <p>{view.comparison}</p>
          </div>
        )}
        {view.figures.length > 0 && (
          <dl className="figures">
            {view.figures.map(([name, value]) => (
              <div key={name + value}>
                <dt>{name}</dt>
                <Figure value={value} />
              </div>
            ))}
          </dl>
        )}
        <p className="hint">
          Cases run on the team as it stands on the canvas, with its real models. No tool is run: each answers
          “Done.”, or as it did in the turn that its case was saved from.
        </p>
      </div>
    </section>
  );
}

/** What Python puts in brackets goes on a line of its own. */
function Figure({ value }: { value: string }) {
  const [, figure = value, basis] = value.match(/^(.*) \((.*)\)$/) ?? [];
  return (
    <dd>
      {figure} {basis && <p className="muted">{basis}</p>}
    </dd>
  );
}
