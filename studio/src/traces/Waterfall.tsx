import { useVirtualizer } from "@tanstack/react-virtual";
import { Bot, GitFork, Hand, Info, MessageSquare, Signpost, Sparkles, Wrench } from "lucide-react";
import { type KeyboardEvent, memo, useRef } from "react";
import type { Row } from "./types";

const ROW_HEIGHT = 32;
const PAGE = 15;
const icons = {
  run: MessageSquare,
  agent: Bot,
  fan_out: GitFork,
  model: Sparkles,
  router: Signpost,
  tool: Wrench,
  wait: Hand,
  note: Info,
};

type Props = { rows: Row[]; current: string; onChoose: (id: string) => void };

/** Only the rows in view are in the document, so the list keeps the focus and names its current row. */
export function Waterfall({ rows, current, onChoose }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 12,
  });
  const items = list.getVirtualItems();

  function onKeyDown(event: KeyboardEvent) {
    const all = rows.length;
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE, PageUp: -PAGE, End: all, Home: -all }[
      event.key
    ];
    if (!move) return;
    event.preventDefault();
    const index = Math.min(Math.max(rows.findIndex((row) => row.id === current) + move, 0), all - 1);
    list.scrollToIndex(index);
    onChoose((rows[index] as Row).id);
  }

  return (
    <>
      <div className="span columns" aria-hidden="true">
        <span>Step</span>
        <span>Timeline</span>
        <span>Time</span>
        <span>Tokens</span>
        <span>Cost</span>
      </div>
      <div
        ref={scroller}
        className="waterfall"
        role="listbox"
        aria-label="Steps"
        aria-activedescendant={items.some(({ index }) => rows[index]?.id === current) ? current : undefined}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: list.getTotalSize() }}>
          {items.map(({ index }) => {
            const row = rows[index] as Row;
            return (
              <SpanRow
                key={row.id}
                row={row}
                index={index}
                count={rows.length}
                selected={row.id === current}
                onChoose={onChoose}
              />
            );
          })}
        </div>
      </div>
    </>
  );
}

type RowProps = { row: Row; index: number; count: number; selected: boolean; onChoose: Props["onChoose"] };

const SpanRow = memo(({ row, index, count, selected, onChoose }: RowProps) => {
  const Icon = icons[row.kind];
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the list takes the keys
    <div
      id={row.id}
      className={`span ${row.kind} ${row.failed ? "failed" : ""}`}
      style={{ top: index * ROW_HEIGHT }}
      role="option"
      aria-selected={selected}
      aria-posinset={index + 1}
      aria-setsize={count}
      onClick={() => onChoose(row.id)}
    >
      <span className="row" style={{ paddingLeft: Math.min(row.depth, 8) * 16 }}>
        <Icon />
        <span className="clip name">{row.name}</span>
        <span className="clip muted detail">{row.detail}</span>
      </span>
      <span className="track">
        <span className="bar" style={{ left: `${row.left * 100}%`, width: `${row.width * 100}%` }} />
      </span>
      <span>{row.time}</span>
      <span>{row.tokens}</span>
      <span>{row.cost}</span>
    </div>
  );
});
