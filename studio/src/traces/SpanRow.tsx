import {
  Bot,
  ChevronRight,
  GitFork,
  Hand,
  Hourglass,
  Info,
  MessageSquare,
  RotateCw,
  Signpost,
  Sparkles,
  Wrench,
} from "lucide-react";
import { type MouseEvent, memo } from "react";
import type { Row } from "./types";

export const ROW_HEIGHT = 32;

const icons = {
  run: MessageSquare,
  agent: Bot,
  fan_out: GitFork,
  model: Sparkles,
  router: Signpost,
  tool: Wrench,
  job: Hourglass,
  wait: Hand,
  note: Info,
};

type Props = {
  id: string;
  row: Row;
  index: number;
  isOpen: boolean | undefined;
  isSelected: boolean;
  isShared: boolean;
  onChoose: (id: string) => void;
  onToggle: (id: string) => void;
};

export const SpanRow = memo(({ id, row, index, isOpen, isSelected, isShared, onChoose, onToggle }: Props) => {
  const isRetry = row.kind === "wait" && row.id.includes(".");
  const Icon = isRetry ? RotateCw : (icons[row.kind] ?? Info);

  function onClick(event: MouseEvent) {
    const isOnFold = isOpen !== undefined && (event.target as Element).closest(".fold");
    (isOnFold ? onToggle : onChoose)(row.id);
  }

  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the tree takes the keys
    <div
      id={id}
      className={`span ${row.kind} ${row.failed ? "failed" : ""} ${isShared ? "shared" : ""}`}
      style={{ top: index * ROW_HEIGHT }}
      role="treeitem"
      aria-level={row.depth + 1}
      aria-expanded={isOpen}
      aria-selected={isSelected}
      onClick={onClick}
    >
      <span className="row" style={{ paddingLeft: Math.min(row.depth, 8) * 12 }}>
        <span className="fold">{isOpen !== undefined && <ChevronRight />}</span>
        <Icon />
        <span className="clip name">{row.name}</span>
        <span className="clip muted detail">{row.detail}</span>
      </span>
      {row.marks.length ? (
        <span className="scale" aria-hidden="true">
          <span>{row.marks[0]}</span>
          <span>{row.marks[1]}</span>
          <span>{row.marks[2]}</span>
        </span>
      ) : (
        <span className="track">
          <span className="bar" style={{ left: `${row.left * 100}%`, width: `${row.width * 100}%` }} />
        </span>
      )}
      <span>{row.time}</span>
      <span>{row.tokens}</span>
      <span>{row.cost}</span>
    </div>
  );
});
