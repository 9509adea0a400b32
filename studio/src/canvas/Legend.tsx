import type { Arrow, ArrowKind } from "../types";

export const arrowKinds = [
  ["handoff", "Handoff"],
  ["forced", "Forced"],
  ["tool", "As a tool"],
] as const;

const heads = ["start", "handoff", "forced", "tool", "conditional", "chosen", "visited", "warning", "error"];

export function Swatch({ kind }: { kind: ArrowKind }) {
  return (
    <svg className="swatch" viewBox="0 0 26 8" aria-hidden="true">
      <path className={`arrow ${kind}`} d="M1,4H25" />
    </svg>
  );
}

export function Legend({ arrows, shown }: { arrows: Arrow[]; shown: number }) {
  const hidden = arrows.length - shown;
  return (
    <ul className="legend floating" aria-label="Kinds of edge">
      {arrowKinds.map(([kind, name]) => (
        <li key={kind} className="row">
          <Swatch kind={kind} /> {name}
        </li>
      ))}
      {arrows.some(({ kind }) => kind === "conditional") && (
        <li className="row">
          <Swatch kind="conditional" /> Conditional
        </li>
      )}
      {hidden > 0 && <li>{hidden.toLocaleString()} more show when you choose their agent</li>}
    </ul>
  );
}

export function ArrowHeads() {
  return (
    <svg className="heads" aria-hidden="true">
      {heads.map((name) => (
        <marker
          key={name}
          id={`head-${name}`}
          className={name}
          viewBox="0 0 10 10"
          refX={9}
          refY={5}
          markerWidth={10}
          markerHeight={10}
          markerUnits="userSpaceOnUse"
          orient="auto-start-reverse"
        >
          <path d="M0,0.500L10,5L0,9.500Z" />
        </marker>
      ))}
    </svg>
  );
}
