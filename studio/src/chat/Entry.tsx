import { CornerDownRight, ListTree, UserRound, Wrench } from "lucide-react";
import { memo } from "react";
import { isServed } from "../api";
import { addressOfStep } from "../shell/address";
import { Notice } from "../ui/Notice";
import { Files } from "./Files";
import { Link, Markdown } from "./Markdown";
import type { Line } from "./types";

export const Entry = memo(({ thread, line }: { thread: string; line: Line }) => {
  if (!line.text.trim() && !line.files.length) return null;
  return (
    <div className={`entry is-${line.kind}`}>
      {line.text.trim() && <Words line={line} />}
      <Files thread={thread} files={line.files} />
      {line.step && !isServed && (
        <a className="to-step" href={addressOfStep(thread, line.step)} title="Open this step in the trace">
          <ListTree />
        </a>
      )}
    </div>
  );
});

/** An agent's reply is Markdown. What a user, a person or a tool wrote is plain text. */
function Words({ line }: { line: Line }) {
  switch (line.kind) {
    case "user":
      return (
        <>
          <p className="said user" dir="auto">
            {line.text}
          </p>
          {line.detail && <p className="hint">{line.detail}</p>}
        </>
      );
    case "reply":
    case "delta":
      return (
        <div className={line.frame ? "reply nested" : "reply"}>
          <p className="row">
            <strong className="clip">{line.agent}</strong> <span className="muted aside">{line.cost}</span>
          </p>
          <Markdown text={line.text} />
        </div>
      );
    case "post":
      return (
        <div className="reply">
          <p className="row">
            <UserRound /> <strong className="clip">{line.agent}</strong>
          </p>
          <p className="said" dir="auto">
            {line.text}
          </p>
        </div>
      );
    case "sources":
      return (
        <ol className="sources" aria-label="Sources">
          {line.sources.map(({ title, url }) => (
            <li key={title + url}>
              <Link href={url}>{title}</Link>
            </li>
          ))}
        </ol>
      );
    case "move":
      return (
        <p className="move">
          <CornerDownRight />
          <span>
            {line.agent} {line.detail} <strong>{line.text}</strong>{" "}
            <span className="given">{line.given}</span>
          </span>
        </p>
      );
    case "tool":
      return <Call line={line} />;
    case "error":
      return <Notice severity="error">{line.text}</Notice>;
    case "note":
      return <p className="hint said">{line.text}</p>;
  }
}

function Call({ line }: { line: Line }) {
  const isRunning = line.status === "running";
  const remark = isRunning ? line.detail || line.decision : line.decision;
  return (
    <details className={line.failed ? "call failed" : "call"}>
      <summary>
        <span className="row">
          <Wrench /> <code className="clip">{line.text}</code>{" "}
          <span className="muted aside">{line.status}</span>
        </span>
        {line.given && <code className="clip muted">{line.given}</code>}
        {remark && <span className="clip hint">{remark}</span>}
      </summary>
      <dl>
        <dt>Arguments</dt>
        <dd className="said mono">{line.given || "None"}</dd>
        {line.detail && <dt>{isRunning ? "Progress" : "Result"}</dt>}
        {line.detail && <dd className="said mono">{line.detail}</dd>}
      </dl>
    </details>
  );
}
