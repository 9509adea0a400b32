import { Handle, type Node, type NodeProps, Position, useConnection } from "@xyflow/react";
import { Wrench } from "lucide-react";
import { isBusy, useChat } from "../chat/state";
import { select } from "../team";
import type { Box } from "../types";
import { severityIcons } from "../ui/Notice";
import { boxIcons } from "./icons";
import { useMarks } from "./marks";

export type BoxData = Node<{ box: Box; sideways: boolean }, "box">;

export function BoxNode({ data: { box, sideways }, isConnectable }: NodeProps<BoxData>) {
  const { ref, selected, finding, lit, classes } = useMarks(box.id);
  const isWorking = useChat(isBusy) && lit === "active";
  const isConnecting = useConnection((connection) => connection.inProgress);
  const Icon = boxIcons[box.kind];
  const Warning = finding && severityIcons[finding.severity];
  return (
    <>
      <button
        type="button"
        ref={ref}
        id={box.id}
        className={`box ${box.kind} ${classes} ${isWorking ? "working" : ""}`}
        aria-pressed={selected}
        aria-current={lit === "active" ? "step" : undefined}
        title={[box.name, finding?.message ?? box.summary].join("\n").trim()}
        onClick={() => select(box.id)}
      >
        <span className="row">
          <Icon />
          <strong className="clip">{box.name}</strong>
          {Warning && (
            <Warning className="flag" role="img" aria-label={finding.severity} aria-hidden={false} />
          )}
        </span>
        {box.summary && <span className="summary">{box.summary}</span>}
        <Equipment box={box} />
      </button>
      <Handle
        type="target"
        position={Position.Top}
        className={`drop ${isConnecting ? "open" : ""}`}
        isConnectable={isConnectable && box.kind !== "trigger"}
        isConnectableStart={false}
      />
      <Handle
        type="source"
        position={sideways ? Position.Right : Position.Bottom}
        className="plug"
        title="Drag to another agent to connect them"
        isConnectable={isConnectable && (box.kind === "agent" || box.kind === "trigger")}
      />
    </>
  );
}

function Equipment({ box: { model, tools } }: { box: Box }) {
  if (!model && !tools.length) return null;
  return (
    <span className="row equipment">
      {tools.length > 0 && (
        <span className="chip" title={tools.join(", ")}>
          <Wrench />
          <span className="clip">{tools.length === 1 ? tools[0] : `${tools.length} tools`}</span>
        </span>
      )}
      {model && <span className="clip">{model}</span>}
    </span>
  );
}
