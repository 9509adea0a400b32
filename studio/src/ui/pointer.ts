// A press on a button makes a field send its text, and the answer may bring a warning. If that were drawn
// before the release, the button could move, and the click would miss it or land on another.
let release: (() => void) | undefined;
let released = Promise.resolve();

export const clickEnded = () => released;

function press({ target, button }: PointerEvent) {
  // A menu takes the release for itself.
  if (release || button !== 0 || (target as Element).closest("select, input[list]")) return;
  released = new Promise((resolve) => {
    release = resolve;
  });
}

function letGo() {
  if (release) setTimeout(release); // after the click that follows
  release = undefined;
}

addEventListener("pointerdown", press, true);
addEventListener("pointerup", letGo, true);
addEventListener("pointercancel", letGo, true);
addEventListener("pointermove", ({ buttons }) => buttons || letGo(), true);
addEventListener("blur", letGo);
