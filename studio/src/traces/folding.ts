import { useMemo, useState } from "react";
import type { Row } from "./types";

/** `isOpen` is undefined for a row with nothing beneath it. */
export type Shown = { row: Row; isOpen: boolean | undefined };

function unfolded(rows: Row[], folded: Set<string>): Shown[] {
  const shown: Shown[] = [];
  let hiddenBelow = Number.POSITIVE_INFINITY;
  rows.forEach((row, place) => {
    if (row.depth > hiddenBelow) return;
    const isParent = (rows[place + 1]?.depth ?? 0) > row.depth;
    hiddenBelow = folded.has(row.id) ? row.depth : Number.POSITIVE_INFINITY;
    shown.push({ row, isOpen: isParent ? !folded.has(row.id) : undefined });
  });
  return shown;
}

export function useFolding(rows: Row[]) {
  const [folded, setFolded] = useState(new Set<string>());
  const shown = useMemo(() => unfolded(rows, folded), [rows, folded]);
  const actions = useMemo(
    () => ({
      toggle: (id: string) =>
        setFolded((before) => {
          const after = new Set(before);
          if (!after.delete(id)) after.add(id);
          return after;
        }),
      toggleAll: () =>
        setFolded(
          (before) => new Set(before.size ? [] : rows.filter((row) => !row.depth).map((row) => row.id)),
        ),
    }),
    [rows],
  );
  return { shown, isAnyFolded: folded.size > 0, ...actions };
}
