import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

type Props = ComponentProps<"button"> & { icon: LucideIcon; label: string };

export function IconButton({ icon: Icon, label, className = "quiet", ...rest }: Props) {
  return (
    <button type="button" className={`button square ${className}`} aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}
