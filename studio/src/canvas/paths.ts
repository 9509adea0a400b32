// The lines of arrows, as SVG paths.

export type Point = { x: number; y: number };
/** `x` and `y` are its centre. */
export type Rect = Point & { width: number; height: number };

const xy = ({ x, y }: Point) => `${x},${y}`;

/** A point on the side of `box` that faces `next`, leaning toward it so that arrows fan out. */
function port(box: Rect, next: Point, sideways: boolean): Point {
  const [dx, dy] = [next.x - box.x, next.y - box.y];
  const lean = (distance: number, side: number) => Math.tanh(distance / 240) * (side / 2 - 8);
  return sideways
    ? { x: box.x + (Math.sign(dx) * box.width) / 2, y: box.y + lean(dy, box.height) }
    : { x: box.x + lean(dx, box.width), y: box.y + (Math.sign(dy) * box.height) / 2 };
}

/** From box to box through `waypoints`, passing each in the direction of the layout. */
export function flowing(from: Rect, waypoints: Point[], to: Rect, sideways: boolean): string {
  let last = port(from, waypoints[0] ?? to, sideways);
  let path = `M${xy(last)}`;
  for (const next of [...waypoints, port(to, waypoints.at(-1) ?? from, sideways)]) {
    const middle = sideways ? { x: (last.x + next.x) / 2 } : { y: (last.y + next.y) / 2 };
    path += `C${xy({ ...last, ...middle })} ${xy({ ...next, ...middle })} ${xy(next)}`;
    last = next;
  }
  return path;
}

/** Both boxes moved a little to one side, so that an arrow and the one back do not cover each other. */
export function apart(from: Rect, to: Rect, sideways: boolean): [Rect, Rect] {
  const [along, across] = sideways ? (["x", "y"] as const) : (["y", "x"] as const);
  const side = Math.sign(to[along] - from[along]) * 5;
  const moved = (box: Rect) => ({ ...box, [across]: box[across] + side });
  return [moved(from), moved(to)];
}

/** Where the line from the centre of `box` to that of `other` leaves it. */
function exit(box: Rect, other: Rect): Point {
  const [dx, dy] = [other.x - box.x, other.y - box.y];
  const share = Math.min(box.width / 2 / Math.abs(dx), box.height / 2 / Math.abs(dy), 1);
  return { x: box.x + dx * share, y: box.y + dy * share };
}

export const straight = (from: Rect, to: Rect) => `M${xy(exit(from, to))}L${xy(exit(to, from))}`;

/** Out from a box to `tip`, and back to the same side. */
export function loop(box: Rect, tip: Point): string {
  const start = exit(box, { ...box, ...tip });
  const across = Math.abs(tip.x - box.x) > Math.abs(tip.y - box.y) ? { x: 0, y: 12 } : { x: 12, y: 0 };
  const beside = (point: Point, times: number) =>
    xy({ x: point.x + across.x * times, y: point.y + across.y * times });
  return `M${beside(start, -1)}Q${beside(tip, -3)} ${xy(tip)}Q${beside(tip, 3)} ${beside(start, 1)}`;
}
