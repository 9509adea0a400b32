// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type ThreadRow = {
  id: string;
  title: string;
  status: string;
  agent: string;
  updated: number;
  other_team: string;
  is_fork: boolean;
  figure: string;
};

export type Row = {
  id: string;
  seq: number;
  kind: "run" | "agent" | "fan_out" | "model" | "router" | "tool" | "job" | "wait" | "note";
  depth: number;
  name: string;
  detail: string;
  failed: boolean;
  left: number;
  width: number;
  time: string;
  tokens: string;
  cost: string;
  marks: string[];
};

export type Trace = {
  title: string;
  summary: string;
  status: string;
  outcome: string;
  other_team: string;
  parent: { id: string; shared: number } | null;
  rows: Row[];
  is_eval: boolean;
};

export type Block = { label: string; text: string; code: boolean };

export type Section = { title: string; note: string; blocks: Block[]; withheld: boolean };

export type Step = {
  title: string;
  summary: string;
  sections: Section[];
  can_fork: boolean;
  answered_by: string;
  agents: string[];
};
