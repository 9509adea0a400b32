// When the control that has the focus is removed or disabled, a browser drops the focus on the page's top.
// This hands it to the control that took its place, or if it was in a `data-keeps-focus` region, to the
// nearest `data-home`, or else to the nearest container that is left.

let lineage: HTMLElement[] = [];

function remember({ target }: Event) {
  lineage = [];
  for (let element = target as HTMLElement | null; element; element = element.parentElement) {
    lineage.push(element);
  }
}

const canFocus = (element: HTMLElement) => element.checkVisibility() && !element.matches(":disabled");

function recover() {
  const [lost, ...containers] = lineage;
  const active = document.activeElement;
  if (!lost || canFocus(lost) || (active !== document.body && active !== lost)) return;
  const successor = document.getElementById(lost.id);
  const hasHome = containers.some((container) => container.matches("[data-keeps-focus]"));
  const homes = hasHome ? containers.map((around) => around.querySelector<HTMLElement>("[data-home]")) : [];
  const heir = [successor, ...homes, ...containers].find((element) => element && canFocus(element));
  if (!heir) return;
  if (containers.includes(heir)) lend(heir);
  heir.focus({ preventScroll: true });
}

function lend(container: HTMLElement) {
  if (container.hasAttribute("tabindex")) return;
  container.tabIndex = -1;
  container.dataset.holdsFocus = "";
  const giveBack = () => {
    container.removeAttribute("tabindex");
    delete container.dataset.holdsFocus;
  };
  container.addEventListener("blur", giveBack, { once: true });
}

/** True if no control has the focus, so that one may take it without disturbing anyone. */
export const isFocusFree = () => !!document.activeElement?.matches("body, [data-holds-focus]");

/** A ref for a scrolling pane that a warning may shorten. It scrolls only if the focus would be hidden. */
export function keepFocusInSight(pane: HTMLElement | null) {
  if (!pane) return;
  const observer = new ResizeObserver(() => {
    const focused = pane.querySelector(":focus-visible");
    const isHidden =
      focused && focused.getBoundingClientRect().top + 16 > pane.getBoundingClientRect().bottom;
    if (isHidden) focused.scrollIntoView({ block: "nearest" });
  });
  observer.observe(pane);
  return () => observer.disconnect();
}

export function keepFocus() {
  addEventListener("focusin", remember);
  new MutationObserver(recover).observe(document.body, {
    subtree: true,
    childList: true,
    attributeFilter: ["disabled"],
  });
}
