// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type SentFile = { name: string; media_type: string; seq: number; index: number };

export type Line = {
  key: string;
  kind: "user" | "reply" | "post" | "delta" | "sources" | "move" | "tool" | "note" | "error";
  agent: string;
  frame: number;
  text: string;
  detail: string;
  status: string;
  box: string;
  failed: boolean;
  arrow: string;
  given: string;
  decision: string;
  cost: string;
  step: string;
  files: SentFile[];
  sources: { title: string; url: string }[];
};

export type Waiting = {
  id: string;
  kind: "approval" | "question" | "unknown";
  agent: string;
  tool: string;
  arguments: string;
  question: string;
  choices: string[];
  form: string;
  in_background: boolean;
  deadline: number | null;
};

export type Decision = { decision: "approve" | "reject" | "answer"; text?: string };

export type Conversation = {
  revision: string;
  status: string;
  is_live: boolean;
  lines: Line[];
  pending: Waiting[];
  holder: string;
  jobs: string[];
  spent: string;
  other_team: string;
};
