import { Plus } from "lucide-react";
import { edit } from "../team";
import type { Option } from "../types";

export function Welcome({ templates }: { templates: Option[] }) {
  return (
    <div className="welcome">
      <h2>Draw your team</h2>
      <p className="muted">Begin with the agent that hears each message first, or with a pattern.</p>
      <button type="button" className="button primary" onClick={() => edit({ op: "add" })}>
        <Plus /> Add agent
      </button>
      <ul aria-label="Templates">
        {templates.map(({ value, label, hint }) => (
          <li key={value}>
            <button type="button" className="template" onClick={() => edit({ op: "template", name: value })}>
              <strong>{label}</strong>
              <span className="muted">{hint}</span>
            </button>
          </li>
        ))}
      </ul>
    </div>
  );
}
