import { useVirtualizer } from "@tanstack/react-virtual";
import { ChevronsDownUp, ChevronsUpDown } from "lucide-react";
import { type KeyboardEvent, useEffect, useEffectEvent, useId, useRef } from "react";
import { IconButton } from "../ui/IconButton";
import { type Shown, useFolding } from "./folding";
import { ROW_HEIGHT, SpanRow } from "./SpanRow";
import type { Row } from "./types";

const PAGE = 15;

type Props = {
  rows: Row[];
  current: string;
  onChoose: (id: string) => void;
  /** How many events it has in common with the trace beside it, and its name there. */
  shared?: number;
  name?: string;
};

/** Only the rows in view are in the document, so the tree keeps the focus and names its current row. */
export function Waterfall({ rows, current, onChoose, shared = 0, name }: Props) {
  const { shown, isAnyFolded, toggle, toggleAll } = useFolding(rows);
  const scroller = useRef<HTMLDivElement>(null);
  const prefix = useId();
  const list = useVirtualizer({
    count: shown.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 12,
  });
  const items = list.getVirtualItems();
  const place = shown.findIndex(({ row }) => row.id === current);

  /** It opens at the step that its address names, or where it parts from the trace beside it. */
  const reveal = useEffectEvent((current: string, shared: number) => {
    const index = shown.findIndex(({ row }) => (current ? row.id === current : shared && row.seq > shared));
    if (index >= 0) list.scrollToIndex(index, { align: current ? "auto" : "center" });
  });
  useEffect(() => reveal(current, shared), [current, shared]);

  function onKeyDown(event: KeyboardEvent) {
    const all = shown.length;
    const { row, isOpen } = shown[place] ?? {};
    const parent = shown.findLastIndex(
      (other, index) => index < place && other.row.depth < (row?.depth ?? 0),
    );
    const sideways = { ArrowLeft: parent < 0 ? 0 : parent - place, ArrowRight: isOpen ? 1 : 0 };
    const move = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE,
      PageUp: -PAGE,
      End: all,
      Home: -all,
      ...sideways,
    }[event.key];
    if (move === undefined || event.altKey || !all) return;
    event.preventDefault();
    if (row && event.key in sideways && isOpen === (event.key === "ArrowLeft")) toggle(row.id);
    else onChoose((shown[Math.min(Math.max(place + move, 0), all - 1)] as Shown).row.id);
  }

  return (
    <>
      <div className="span columns">
        <span className="row">
          <IconButton
            icon={isAnyFolded ? ChevronsUpDown : ChevronsDownUp}
            label={isAnyFolded ? "Unfold all" : "Fold every turn"}
            onClick={toggleAll}
          />
          Step
        </span>
        <span>Timeline</span>
        <span>Time</span>
        <span>Tokens</span>
        <span>Cost</span>
      </div>
      <div
        ref={scroller}
        className="waterfall"
        role="tree"
        aria-label={name ? `Steps: ${name}` : "Steps"}
        aria-activedescendant={items.some(({ index }) => index === place) ? prefix + current : undefined}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: list.getTotalSize() }}>
          {items.map(({ index }) => {
            const { row, isOpen } = shown[index] as Shown;
            return (
              <SpanRow
                key={row.id}
                id={prefix + row.id}
                row={row}
                index={index}
                isOpen={isOpen}
                isSelected={index === place}
                isShared={row.seq <= shared}
                onChoose={onChoose}
                onToggle={toggle}
              />
            );
          })}
        </div>
      </div>
    </>
  );
}
