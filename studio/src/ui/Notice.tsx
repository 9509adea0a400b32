import { CircleAlert, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Finding } from "../types";

export const severityIcons = { error: CircleAlert, warning: TriangleAlert };

export function Notice({ severity, children }: { severity: Finding["severity"]; children: ReactNode }) {
  const Icon = severityIcons[severity];
  return (
    <span className={`notice ${severity}`}>
      <Icon role="img" aria-label={severity} aria-hidden={false} />
      <span>{children}</span>
    </span>
  );
}
