// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type Difference = { check: string; expected: string; got: string };

export type CaseRow = {
  text: string;
  expects: string[];
  verdict: "" | "passed" | "failed";
  change: "" | "fixed" | "broken";
  differences: Difference[];
  thread: string;
  thread_before: string;
};

export type EvalsView = {
  file: string;
  cases: CaseRow[];
  problem: string;
  is_running: boolean;
  is_outdated: boolean;
  figures: [name: string, value: string][];
  comparison: string;
};
