// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type Line = {
  key: string;
  kind: "user" | "reply" | "delta" | "move" | "tool" | "note" | "error";
  agent: string;
  frame: number;
  text: string;
  detail: string;
  status: string;
  box: string;
  failed: boolean;
  arrow: string;
};

export type Pending = {
  id: string;
  kind: "approval" | "question" | "unknown";
  agent: string;
  tool: string;
  arguments: string;
  question: string;
};

export type Decision = { decision: "approve" | "reject" | "answer"; text?: string };

export type Conversation = { status: string; lines: Line[]; pending: Pending[] };
