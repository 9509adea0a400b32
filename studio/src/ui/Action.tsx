import type { ComponentProps, MouseEvent } from "react";

type Props = Omit<ComponentProps<"button">, "onClick"> & { onPress: () => void };

/**
 * A button with a consequence. The second click of a double click does nothing, since what is under the pointer
 * may have changed after the first. While it is disabled it keeps the keyboard's focus.
 */
export function Action({ onPress, disabled, className = "", ...rest }: Props) {
  const isIgnored = (event: MouseEvent) => disabled || event.detail > 1;
  return (
    <button
      type="button"
      className={`button ${className}`}
      aria-disabled={disabled}
      onClick={(event) => isIgnored(event) || onPress()}
      onMouseDown={(event) => isIgnored(event) && event.preventDefault()}
      {...rest}
    />
  );
}
