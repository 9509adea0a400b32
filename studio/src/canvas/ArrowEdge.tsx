import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps } from "@xyflow/react";
import { select } from "../team";
import type { Arrow } from "../types";
import type { Route } from "./layout";
import { useMarks } from "./marks";

type Data = { arrow: Arrow; route: Route; standsOut: boolean };
export type ArrowData = Edge<Data, "arrow">;

export function ArrowEdge({ data }: EdgeProps<ArrowData>) {
  const { arrow, route, standsOut } = data as Data;
  const { ref, selected, finding, lit, classes } = useMarks(arrow.id);
  const usual = standsOut ? "chosen" : arrow.kind;
  const head = `url(#head-${selected ? "chosen" : lit ? "visited" : (finding?.severity ?? usual)})`;
  return (
    <>
      <BaseEdge
        path={route.path}
        className={`arrow ${arrow.kind} ${classes} ${standsOut ? "near" : ""}`}
        markerEnd={head}
        markerStart={arrow.kind === "tool" ? head : undefined}
      />
      {route.label && (
        <EdgeLabelRenderer>
          <button
            type="button"
            ref={ref}
            id={arrow.id}
            className={`arrow-label clip nopan ${arrow.kind} ${classes}`}
            style={{ left: route.label.x, top: route.label.y }}
            aria-label={`${arrow.title}: ${arrow.label}`}
            aria-pressed={selected}
            title={finding?.message ?? arrow.label}
            onClick={() => select(arrow.id)}
          >
            {arrow.label}
          </button>
        </EdgeLabelRenderer>
      )}
    </>
  );
}
