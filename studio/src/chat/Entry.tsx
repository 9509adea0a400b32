import { CornerDownRight, Wrench } from "lucide-react";
import { memo } from "react";
import { Notice } from "../ui/Notice";
import type { Line } from "./types";

/** Whatever a model or a tool wrote is shown as plain text, never as HTML or Markdown. */
export const Entry = memo(({ line }: { line: Line }) => {
  switch (line.kind) {
    case "user":
      return (
        <p className="said user" dir="auto">
          {line.text}
        </p>
      );
    case "reply":
    case "delta":
      return line.text.trim() ? (
        <div className={line.frame ? "reply nested" : "reply"}>
          <strong>{line.agent}</strong>
          <p className="said" dir="auto">
            {line.text}
          </p>
        </div>
      ) : null;
    case "move":
      return (
        <p className="row move">
          <CornerDownRight />
          <span>
            {line.agent} {line.detail} <strong>{line.text}</strong>
          </span>
        </p>
      );
    case "tool":
      return (
        <details className={line.failed ? "call failed" : "call"}>
          <summary className="row">
            <Wrench /> <code className="clip">{line.text}</code>{" "}
            <span className="muted aside">{line.status}</span>
          </summary>
          <pre>{line.detail}</pre>
        </details>
      );
    case "error":
      return <Notice severity="error">{line.text}</Notice>;
    case "note":
      return line.text ? <p className="muted">{line.text}</p> : null;
  }
});
