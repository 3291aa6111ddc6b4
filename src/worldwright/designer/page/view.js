// The canvas: a camera over the grid, and drawing.

import { FIXED, bounds } from "./draft.js";

// By code, from 1.
export const VOXELS = [
  ["Rigid", "#3e424c"],
  ["Soft", "#cdcbc4"],
  ["Horizontal actuator", "#e88e30"],
  ["Vertical actuator", "#4285c8"],
  ["Fixed", "#868a92"],
  ["Contractile", "#9662ba"],
];
const [FINISH, FALL] = ["#2e8b57", "#b3261e"];
const MARKERS = { spawn: FINISH, target: FALL };
const SMALLEST_LINED = 6; // pixels a cell

export class View {
  scale = 20; // pixels a cell
  left = 0; // the grid's x and y at the canvas's bottom-left corner
  bottom = 0;

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
  }

  /** Show the grid's height, and `width` cells from `left` on. */
  fit({ width, height }, left = 0) {
    const { clientWidth, clientHeight } = this.canvas;
    this.scale = Math.min(clientWidth / (width + 2), clientHeight / (height + 2));
    this.left = left + (width - clientWidth / this.scale) / 2;
    this.bottom = (height - clientHeight / this.scale) / 2;
  }

  /** The grid's coordinates of a pointer. */
  pointAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [this.left + (clientX - box.left) / this.scale, this.bottom + (box.bottom - clientY) / this.scale];
  }

  /** Zoom, and slide so that `point` lies under `pointer`. */
  hold(point, pointer, zoom = 1) {
    this.scale = Math.max(1, Math.min(160, this.scale * zoom));
    const [x, y] = this.pointAt(pointer);
    this.left += point[0] - x;
    this.bottom += point[1] - y;
  }

  /** Slide until a point is well inside the canvas. */
  reveal([x, y], margin) {
    const [across, up] = [this.canvas.clientWidth / this.scale, this.canvas.clientHeight / this.scale];
    this.left = Math.max(Math.min(this.left, x - margin * across), x - (1 - margin) * across);
    this.bottom = Math.max(Math.min(this.bottom, y - margin * up), y - (1 - margin) * up);
  }

  draw(draft, { selected, cursor, episode, frame, lines }) {
    const { canvas, pen, scale } = this;
    const density = devicePixelRatio;
    [canvas.width, canvas.height] = [canvas.clientWidth * density, canvas.clientHeight * density];
    pen.fillStyle = "#e9e7e0";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    const unit = scale * density;
    pen.setTransform(unit, 0, 0, -unit, -this.left * unit, canvas.height + this.bottom * unit);
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, draft.width, draft.height);
    if (scale >= SMALLEST_LINED && !episode) {
      for (let x = 0; x <= draft.width; x++) this.#stroke([[x, 0], [x, draft.height]], "#e9e7e0", 1);
      for (let y = 0; y <= draft.height; y++) this.#stroke([[0, y], [draft.width, y]], "#e9e7e0", 1);
    }
    for (const object of draft.objects) {
      if (episode ? object.cells.every((cell) => cell[2] === FIXED) : !object.hidden) this.#object(object);
    }
    this.#lines(lines, density);
    if (episode) return this.#moving(episode, episode.frames[frame]);
    if (draft.objects[selected]?.cells.length) {
      const { left, right, bottom, top } = bounds(draft.objects[selected]);
      this.#box(left - 0.1, bottom - 0.1, right + 1.1, top + 1.1, "#3572b0");
    }
    for (const [name, colour] of Object.entries(MARKERS)) {
      const marker = draft.metadata[name];
      const [x, y] = Array.isArray(marker) ? marker : [marker?.x, marker?.y];
      this.#stroke([[x + 0.3, y], [x + 0.3, y + 1], [x + 0.9, y + 0.75], [x + 0.3, y + 0.5]], colour, 3);
    }
    if (cursor) this.#box(...cursor, cursor[0] + 1, cursor[1] + 1, "#2b2d33");
  }

  /** The task's finish line and fall height. One that is out of view is named at the edge. */
  #lines({ finish_x, finish_y, fall_y }, density) {
    const { pen, scale, left, bottom, canvas } = this;
    const [right, top] = [left + canvas.clientWidth / scale, bottom + canvas.clientHeight / scale];
    const label = (text, x, y, colour) => {
      pen.save();
      pen.setTransform(density, 0, 0, density, 0, 0);
      Object.assign(pen, { fillStyle: colour, font: "13px system-ui, sans-serif", textAlign: "right" });
      const across = Math.max(pen.measureText(text).width + 6, Math.min((x - left) * scale, canvas.clientWidth) - 6);
      pen.fillText(text, across, Math.max(18, Math.min((top - y) * scale, canvas.clientHeight) - 5));
      pen.restore();
    };
    if (finish_x !== undefined) {
      this.#stroke([[finish_x, bottom], [finish_x, top]], FINISH, 2);
      label(`${finish_x < left ? "← " : ""}finish, x = ${finish_x}${finish_x > right ? " →" : ""}`, finish_x, top, FINISH);
    }
    for (const [name, y, colour] of [["finish", finish_y, FINISH], ["fall height", fall_y, FALL]]) {
      if (y === undefined) continue;
      this.#stroke([[left, y], [right, y]], colour, 2);
      label(`${name}, y = ${y}${y > top ? " ↑" : y < bottom ? " ↓" : ""}`, right, y, colour);
    }
  }

  #object({ cells, cuts }) {
    const seam = this.scale >= SMALLEST_LINED ? 0.5 / this.scale : 0;
    for (const [x, y, code] of cells) {
      this.pen.fillStyle = VOXELS[code - 1][1];
      this.pen.fillRect(x + seam, y + seam, 1 - 2 * seam, 1 - 2 * seam);
    }
    for (const [x, y, x2, y2] of cuts) {
      const corner = [Math.max(x, x2), Math.max(y, y2)];
      this.#stroke([corner, [corner[0] + (x === x2), corner[1] + (y === y2)]], "#b3261e", 3);
    }
  }

  #moving({ corners, codes }, points) {
    corners.forEach((four, voxel) => {
      const outline = [...four, four[0]].map((point) => [points[2 * point] / 100, points[2 * point + 1] / 100]);
      this.#stroke(outline, "#2b2d33", 2);
      this.pen.fillStyle = VOXELS[codes[voxel] - 1][1];
      this.pen.fill();
    });
  }

  #box(left, bottom, right, top, colour) {
    this.#stroke([[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]], colour, 2);
  }

  #stroke(points, colour, pixels) {
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: pixels / this.scale, lineJoin: "round" });
    this.pen.beginPath();
    for (const point of points) this.pen.lineTo(...point);
    this.pen.stroke();
  }
}
