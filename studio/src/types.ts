// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type Option = { value: string; label: string; hint: string };

export type Field = {
  key: string;
  label: string;
  kind:
    | "line"
    | "number"
    | "suggest"
    | "text"
    | "lines"
    | "schema"
    | "code"
    | "choice"
    | "toggle"
    | "picks"
    | "add"
    | "item";
  value: string | boolean | string[];
  hint: string;
  placeholder: string;
  options: Option[];
  locked: boolean;
  group: string;
};

export type Finding = { severity: "error" | "warning"; message: string; subject: string };

export type Box = {
  id: string;
  kind: "trigger" | "agent" | "remote" | "person" | "step" | "end";
  name: string;
  summary: string;
  model: string;
  tools: string[];
  fields: Field[];
};

export type ArrowKind = "start" | "handoff" | "forced" | "tool" | "conditional";

export type Arrow = {
  id: string;
  kind: ArrowKind;
  source: string;
  target: string;
  title: string;
  label: string;
  fields: Field[];
};

export type Conflict = { id: string; title: string; mine: string; theirs: string };

export type TeamView = {
  name: string;
  boxes: Box[];
  arrows: Arrow[];
  findings: Finding[];
  steers: boolean;
  editable: boolean;
  unsaved: boolean;
  conflicts: Conflict[];
  set_aside: string;
  can_undo: boolean;
  can_redo: boolean;
  unreadable: string;
  templates: Option[];
  revision: string;
};

export type Edit =
  | { op: "add"; kind?: "person" }
  | { op: "template"; name: string }
  | { op: "connect"; subject: string; target: string; kind: string }
  | { op: "set"; subject: string; key: string; value: Field["value"]; was: Field["value"] }
  | { op: "delete"; subject: string };
