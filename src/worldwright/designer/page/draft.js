// A draft and its objects are never changed in place, so history can keep them as they are.
// An object is {name, cells: [[x, y, code]], cuts: [[x, y, x2, y2]], hidden, locked}, with y upwards.

export const LARGEST_SIDE = 256;
export const FIXED = 5;
const UNDO_LEVELS = 80;

const keyOf = (x, y) => (y + 1024) * 4096 + x + 1024; // a dragged object may lie outside the grid
const linkOf = (a, b) => Math.min(a, b) * 2 + (Math.abs(a - b) > 1);

export function bounds({ cells }) {
  const box = { left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity };
  for (const [x, y] of cells) {
    box.left = Math.min(box.left, x);
    box.right = Math.max(box.right, x);
    box.bottom = Math.min(box.bottom, y);
    box.top = Math.max(box.top, y);
  }
  return box;
}

function mapped(object, to) {
  const cells = object.cells.map(([x, y, code]) => [...to(x, y), code]);
  return { ...object, cells, cuts: object.cuts.map(([x, y, x2, y2]) => [...to(x, y), ...to(x2, y2)]) };
}

/** Moved as far as the grid allows. */
export function moved(object, dx, dy, { width, height }) {
  const { left, right, bottom, top } = bounds(object);
  dx = Math.max(-left, Math.min(dx, width - 1 - right));
  dy = Math.max(-bottom, Math.min(dy, height - 1 - top));
  return mapped(object, (x, y) => [x + dx, y + dy]);
}

/** A quarter turn clockwise, keeping the bottom-left corner. Actuators turn with it. */
export function rotated(object, grid) {
  const { left, right, bottom } = bounds(object);
  const turned = mapped(object, (x, y) => [left + y - bottom, bottom + right - x]);
  const cells = turned.cells.map(([x, y, code]) => [x, y, { 3: 4, 4: 3 }[code] ?? code]);
  return moved({ ...turned, cells }, 0, 0, grid);
}

export function mirrored(object) {
  const { left, right } = bounds(object);
  return mapped(object, (x, y) => [left + right - x, y]);
}

/** With these places painted, or for the code 0 erased. Any change joins all of its neighbours again. */
export function painted(object, places, code) {
  const cells = new Map(object.cells.map((cell) => [keyOf(...cell), cell]));
  const changes = places.filter(([x, y]) => (cells.get(keyOf(x, y))?.[2] ?? 0) !== code);
  for (const [x, y] of changes) {
    if (code) cells.set(keyOf(x, y), [x, y, code]);
    else cells.delete(keyOf(x, y));
  }
  return changes.length ? { ...object, cells: [...cells.values()], cuts: [] } : object;
}

/** Those of the places that are on the grid, and that no object but `own` has taken. */
export function vacant(draft, own, places) {
  const taken = new Set(draft.objects.flatMap((other, i) => (i === own ? [] : other.cells.map((cell) => keyOf(...cell)))));
  return places.filter(([x, y]) => x >= 0 && y >= 0 && x < draft.width && y < draft.height && !taken.has(keyOf(x, y)));
}

export function objectAt(draft, [x, y]) {
  return draft.objects.findLastIndex(({ cells, hidden }) => !hidden && cells.some((c) => c[0] === x && c[1] === y));
}

/** A stroke whose cells share sides, since corners do not hold. */
export function line([x, y], [toX, toY]) {
  const [across, up] = [Math.abs(toX - x), Math.abs(toY - y)];
  const places = [[x, y]];
  for (let i = 0, j = 0; i < across || j < up; places.push([x, y])) {
    if ((1 + 2 * i) * up < (1 + 2 * j) * across) [x, i] = [x + Math.sign(toX - x), i + 1];
    else [y, j] = [y + Math.sign(toY - y), j + 1];
  }
  return places;
}

export function rectangle(from, to) {
  const span = (axis) => {
    const low = Math.max(0, Math.min(from[axis], to[axis]));
    const high = Math.min(LARGEST_SIDE - 1, Math.max(from[axis], to[axis]));
    return Array.from({ length: high - low + 1 }, (_, i) => low + i);
  };
  return span(0).flatMap((x) => span(1).map((y) => [x, y]));
}

export function unusedName(draft, stem) {
  let name = stem;
  for (let n = 2; draft.objects.some((object) => object.name === name); n++) name = `${stem} ${n}`;
  return name;
}

/** The cells of each connected piece, the largest first. */
function pieces({ cells, cuts }) {
  const unseen = new Map(cells.map((cell) => [keyOf(...cell), cell]));
  const cut = new Set(cuts.map(([x, y, x2, y2]) => linkOf(keyOf(x, y), keyOf(x2, y2))));
  const found = [];
  for (const [first, cell] of unseen) {
    const piece = [cell];
    unseen.delete(first);
    for (const [x, y] of piece) {
      const key = keyOf(x, y);
      for (const next of [key - 1, key + 1, key - 4096, key + 4096]) {
        if (!cut.has(linkOf(key, next)) && unseen.has(next)) (piece.push(unseen.get(next)), unseen.delete(next));
      }
    }
    found.push(piece);
  }
  return found.sort((a, b) => b.length - a.length);
}

/** With each piece of an object as an object of its own. The largest keeps the name. */
export function split(draft, index) {
  const whole = draft.objects[index];
  return pieces(whole).reduce((result, cells, number) => {
    const own = new Set(cells.map((cell) => keyOf(...cell)));
    const cuts = whole.cuts.filter(([x, y, x2, y2]) => own.has(keyOf(x, y)) && own.has(keyOf(x2, y2)));
    const piece = { ...whole, cells, cuts, name: number ? unusedName(result, whole.name) : whole.name };
    return { ...result, objects: number ? [...result.objects, piece] : result.objects.with(index, piece) };
  }, draft);
}

/** With `robot` in place of the draft's own, raised until it is clear of the rest. The grid grows if it must. */
export function withRobot(draft, robot) {
  const index = draft.objects.findIndex(({ name }) => name === "robot");
  const { left, bottom } = bounds(draft.objects[index]?.cells.length ? draft.objects[index] : robot);
  const taken = new Set(draft.objects.flatMap((other, i) => (i === index ? [] : other.cells.map((cell) => keyOf(...cell)))));
  const own = bounds(robot);
  const across = Math.min(left - own.left, LARGEST_SIDE - 1 - own.right);
  let placed = mapped(robot, (x, y) => [x + across, y - own.bottom + bottom]);
  while (placed.cells.some((cell) => taken.has(keyOf(...cell)))) placed = mapped(placed, (x, y) => [x, y + 1]);
  const { right, top } = bounds(placed);
  const [width, height] = [Math.max(draft.width, right + 1), Math.min(LARGEST_SIDE, Math.max(draft.height, top + 1))];
  return { ...draft, width, height, objects: index < 0 ? [...draft.objects, placed] : draft.objects.with(index, placed) };
}

const meanings = new WeakMap();

/** Text that is equal for two drafts if they would make the same file. */
export function meaning(draft) {
  if (!meanings.has(draft)) {
    const cellsOf = (cells) => Float64Array.from(cells, ([x, y, code]) => keyOf(x, y) * 8 + code).sort().join();
    const objects = draft.objects.map(({ name, cells, cuts }) => JSON.stringify([name, cellsOf(cells), cuts]));
    const notes = Object.entries(draft.metadata).filter(([, note]) => note !== undefined && note !== false);
    meanings.set(draft, JSON.stringify([draft.width, draft.height, notes.sort(), objects.sort()]));
  }
  return meanings.get(draft);
}

/** What stops the draft from being exported: each in words, with the index of any object that could be split. */
export function problems(draft) {
  const found = new Set();
  const broken = new Map();
  const owners = new Map();
  for (const [index, object] of draft.objects.entries()) {
    const { name, cells } = object;
    if (!cells.length) found.add(`“${name}” is empty. Paint it, or delete it.`);
    else if (pieces(object).length > 1) broken.set(`“${name}” is in pieces. Join them along a side, or split it.`, index);
    for (const [x, y] of cells) {
      if (x < 0 || y < 0 || x >= draft.width || y >= draft.height) found.add(`“${name}” reaches outside the grid.`);
      if (owners.has(keyOf(x, y))) found.add(`“${name}” overlaps “${owners.get(keyOf(x, y))}”. Move one of them.`);
      owners.set(keyOf(x, y), name);
    }
  }
  return [...broken.keys(), ...found].map((text) => ({ text, index: broken.get(text) }));
}

export class History {
  past = [];
  future = [];

  constructor(draft) {
    this.now = draft;
  }

  commit(draft) {
    if (draft === this.now) return;
    this.past = [...this.past, this.now].slice(-UNDO_LEVELS);
    [this.now, this.future] = [draft, []];
  }

  undo() {
    this.#shift(this.past, this.future);
  }

  redo() {
    this.#shift(this.future, this.past);
  }

  #shift(from, to) {
    if (!from.length) return;
    to.push(this.now);
    this.now = from.pop();
  }
}
