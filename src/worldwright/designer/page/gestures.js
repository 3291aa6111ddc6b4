// Mouse, touch and keyboard on the canvas, turned into strokes, pans and zooms.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** `editor` has pans(), begin(cell, erasing), extend(cell), finish(), cancel(), nudge(dx, dy) and point(cell). */
export function listen(view, editor) {
  const { canvas } = view;
  const pointers = new Map();
  const cellAt = (pointer) => view.pointAt(pointer).map(Math.floor);
  let grip = null; // while panning: the point that is held, and how far apart two fingers were
  let cursor = [0, 0];

  function together() {
    const [a, b = a] = pointers.values();
    const spread = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    return { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2, spread };
  }

  function grasp() {
    grip = pointers.size ? { point: view.pointAt(together()), spread: together().spread } : null;
  }

  canvas.onpointerdown = (event) => {
    canvas.focus(); // now, so that a field that was being typed in takes effect before the stroke begins
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    if (pointers.size > 1 || event.button === 1 || editor.pans()) {
      editor.cancel();
      grasp();
    } else editor.begin(cellAt(event), event.button === 2);
  };
  canvas.onpointermove = (event) => {
    if (pointers.has(event.pointerId)) pointers.set(event.pointerId, event);
    if (grip) {
      const now = together();
      view.hold(grip.point, now, grip.spread ? now.spread / grip.spread : 1);
      grip.spread = now.spread;
    } else editor.extend((cursor = cellAt(event)));
    editor.point(cursor);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    if (grip) grasp();
    else if (event.type === "pointerup") editor.finish();
    else editor.cancel();
  };
  canvas.onpointerleave = () => editor.point(null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    view.hold(view.pointAt(event), event, 0.998 ** event.deltaY);
    editor.point(cursor);
  };

  canvas.onkeydown = (event) => {
    const arrow = ARROWS[event.key];
    const zoom = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || !(arrow || zoom || event.key === " ")) return;
    event.preventDefault();
    if (zoom) view.scale = Math.max(1, Math.min(160, view.scale * zoom));
    else if (!arrow) event.repeat || editor.begin(cursor, false);
    else if (event.shiftKey) editor.nudge(...arrow);
    else editor.extend((cursor = [cursor[0] + arrow[0], cursor[1] + arrow[1]]));
    view.reveal([cursor[0] + 0.5, cursor[1] + 0.5], 0.03);
    editor.point(cursor);
  };
  canvas.onkeyup = (event) => event.key === " " && editor.finish();
}
