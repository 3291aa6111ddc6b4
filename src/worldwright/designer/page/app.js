// The page: its panels, its strokes, and what it asks of the server. Users' text only ever goes into textContent.

import * as drafts from "./draft.js";
import { listen } from "./gestures.js";
import { VOXELS, View } from "./view.js";

const LARGEST_IMPORT = 16 * 2 ** 20;
const ROOM = 7; // cells kept in view beside a running robot
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

const opening = await ask("opening").catch((error) => {
  say(error.message, true);
  throw error;
});
const history = new drafts.History(opening.draft);
const view = (window.view = new View($("grid")));
const storageKey = `worldwright draft ${opening.file ?? ""}`;
const ui = { tool: "paint", code: 3, selected: 0, cursor: null, episode: null, frame: 0 };
let stroke = null; // under way: its tool, its first and last cells, and the draft so far

async function ask(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const response = await fetch(`api/${route}`, body && post).catch(() => {
    throw new Error("The designer's server does not answer. Your draft is kept: start it again, and reload.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(text, isError = false) {
  $("message").textContent = text;
  $("message").classList.toggle("error", isError);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Editing

const current = () => history.now.objects[ui.selected];
const isEditable = (object) => Boolean(object && !object.locked && !object.hidden);

function replaced(draft, object, index = ui.selected) {
  return object === draft.objects[index] ? draft : { ...draft, objects: draft.objects.with(index, object) };
}

function commit(draft) {
  history.commit(draft);
  changed();
}

function changed() {
  stop();
  say("");
  stroke = null;
  ui.selected = Math.max(0, Math.min(ui.selected, history.now.objects.length - 1));
  remember();
  refresh();
}

function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify({ version: opening.version, draft: history.now }));
  } catch {
    say("The browser will not keep this draft. Save or export it before you leave.", true);
  }
}

function transform(change) {
  if (isEditable(current()) && current().cells.length) commit(replaced(history.now, change(current())));
}

function add(object) {
  ui.selected = history.now.objects.length;
  const named = { ...object, name: drafts.unusedName(history.now, object.name), locked: false, hidden: false };
  commit({ ...history.now, objects: [...history.now.objects, named] });
}

function note(name, value) {
  commit({ ...history.now, metadata: { ...history.now.metadata, [name]: value } });
}

const editor = {
  pans: () => ui.tool === "pan",
  begin(cell, erasing) {
    if (ui.episode) return stop();
    if (ui.tool === "pan") return;
    if (ui.tool === "spawn" || ui.tool === "target") return note(ui.tool, erasing ? undefined : { x: cell[0], y: cell[1] });
    if (ui.tool === "move") {
      const index = drafts.objectAt(history.now, cell);
      if (index < 0) return;
      ui.selected = index;
      refresh();
    }
    if (!isEditable(current())) return say(current() ? "That object is locked or hidden." : "Add an object first.", true);
    stroke = { tool: ui.tool, code: erasing || ui.tool === "erase" ? 0 : ui.code, first: cell, draft: history.now };
    editor.extend(cell);
  },
  extend(cell) {
    if (!stroke || String(cell) === String(stroke.last)) return;
    const { tool, code, first, last = first } = stroke;
    const base = tool === "fill" || tool === "move" ? history.now : stroke.draft;
    let object = base.objects[ui.selected];
    if (tool !== "move") {
      const places = tool === "fill" ? drafts.rectangle(first, cell) : drafts.line(last, cell);
      object = drafts.painted(object, code ? drafts.vacant(base, ui.selected, places) : places, code);
    } else if (String(cell) !== String(first)) object = drafts.moved(object, cell[0] - first[0], cell[1] - first[1], base);
    Object.assign(stroke, { last: cell, draft: replaced(base, object) });
    redraw();
  },
  finish: () => stroke && commit(stroke.draft),
  cancel() {
    stroke = null;
    redraw();
  },
  nudge: (dx, dy) => transform((object) => drafts.moved(object, dx, dy, history.now)),
  point(cell) {
    ui.cursor = cell;
    redraw();
  },
};

// Showing

function redraw() {
  view.draw(stroke?.draft ?? history.now, ui);
}

function fit() {
  view.fit(history.now);
  redraw();
}

function objectRow(object, index) {
  const button = (className, textContent, pressed, onclick) =>
    element("button", { id: `${className}-${index}`, className, textContent, ariaPressed: Boolean(pressed), onclick });
  const toggle = (flag) => () => commit(replaced(history.now, { ...object, [flag]: !object[flag] }, index));
  return element(
    "li",
    {},
    button("select", object.name, index === ui.selected, () => choose({ selected: index })),
    button("hide", "Hide", object.hidden, toggle("hidden")),
    button("lock", "Lock", object.locked, toggle("locked")),
  );
}

function choose(choice) {
  Object.assign(ui, choice);
  editor.cancel();
  refresh();
}

function refresh() {
  const draft = history.now;
  const problems = drafts.problems(draft);
  const focused = document.activeElement?.id;
  $("objects").replaceChildren(...draft.objects.map(objectRow));
  if (focused) $(focused)?.focus();
  $("problems").replaceChildren(...problems.map((textContent) => element("li", { textContent })));
  for (const button of all("[data-tool]")) button.ariaPressed = button.dataset.tool === ui.tool;
  all("#voxels button").forEach((button, index) => (button.ariaPressed = index + 1 === ui.code));
  for (const id of ["export", "save", "run"]) $(id).disabled = problems.length > 0;
  for (const id of ["name", "delete", "rotate", "mirror"]) $(id).disabled = !isEditable(current());
  $("duplicate").disabled = !current()?.cells.length;
  [$("undo").disabled, $("redo").disabled] = [!history.past.length, !history.future.length];
  [$("width").value, $("height").value, $("name").value] = [draft.width, draft.height, current()?.name ?? ""];
  [$("direction").value, $("mirror_enabled").checked] = [draft.metadata.direction ?? "", draft.metadata.mirror_enabled];
  for (const label of all(".wave")) label.hidden = Boolean($("control").value);
  redraw();
}

// Running

function stop() {
  [ui.episode, $("run").textContent] = [null, "Run"];
  redraw();
}

async function run() {
  if (ui.episode) return stop();
  const draft = history.now;
  const [task, period, lag, policy] = ["task", "period", "lag", "control"].map((id) => $(id).value);
  say("Simulating. The first run on a machine compiles the engine, which takes about half a minute.");
  const episode = await ask("run", JSON.stringify({ draft, task, period: +period, lag: +lag, policy }));
  if (draft !== history.now) return;
  const ending = episode.unstable ? " The robot folded into itself." : "";
  say(`${task}: a return of ${episode.reward.toFixed(2)} in ${episode.steps} steps.${ending}`);
  [ui.episode, $("run").textContent] = [episode, "Stop"];
  const began = performance.now();
  (function animate() {
    if (ui.episode !== episode) return;
    ui.frame = Math.min(episode.frames.length - 1, Math.floor(((performance.now() - began) / 1000) * episode.fps));
    const [points, first] = [episode.frames[ui.frame], episode.corners[0][0]]; // the robot's voxels come first
    const [x, y] = [points[2 * first] / 100, points[2 * first + 1] / 100];
    for (const side of [-ROOM, ROOM]) view.reveal([x + side, y + side / 2], 0);
    redraw();
    if (ui.frame < episode.frames.length - 1) requestAnimationFrame(animate);
  })();
}

// Files

async function importFile() {
  const [file] = $("picker").files;
  if (!file) return;
  try {
    if (file.size > LARGEST_IMPORT) throw new Error("The file is larger than the limit of 16 MB.");
    commit((await ask("import", await file.arrayBuffer())).draft);
    fit();
    say(`Imported ${file.name}.`);
  } finally {
    $("picker").value = "";
  }
}

async function exportFile() {
  const { text, remark } = await ask("export", JSON.stringify({ draft: history.now }));
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  element("a", { href, download: "evogym-world.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  say(`Exported. ${remark}`);
}

async function save() {
  const { remark, version } = await ask("save", JSON.stringify({ draft: history.now }));
  opening.version = version;
  remember();
  say(`Saved ${opening.file}. ${remark}`);
}

// Wiring

const reporting = (action) => async () => {
  try {
    await action();
  } catch (error) {
    refresh();
    say(error.message, true);
  }
};

function resize(side) {
  const value = +$(side).value;
  if (!Number.isInteger(value) || value < 1 || value > drafts.LARGEST_SIDE) throw new Error("A side is 1 to 256 cells.");
  commit({ ...history.now, [side]: value });
  fit();
}

function rename() {
  const name = $("name").value.trim();
  if (name === current().name) return;
  if (!name || drafts.unusedName(history.now, name) !== name) throw new Error("Each object needs a name of its own.");
  commit(replaced(history.now, { ...current(), name }));
}

const clicks = {
  undo: () => (history.undo(), changed()),
  redo: () => (history.redo(), changed()),
  import: () => $("picker").click(),
  export: exportFile,
  add: () => add({ name: "object", cells: [], cuts: [] }),
  duplicate() {
    const { left, right } = drafts.bounds(current());
    add(drafts.moved(current(), right - left + 2, 0, history.now));
  },
  delete: () => commit({ ...history.now, objects: history.now.objects.toSpliced(ui.selected, 1) }),
  rotate: () => transform((object) => drafts.rotated(object, history.now)),
  mirror: () => transform(drafts.mirrored),
  fit,
  save,
  run,
};
const changes = {
  picker: importFile,
  name: rename,
  control: refresh,
  width: () => resize("width"),
  height: () => resize("height"),
  direction: () => note("direction", $("direction").value || undefined),
  mirror_enabled: () => note("mirror_enabled", $("mirror_enabled").checked),
};
for (const [id, action] of Object.entries(clicks)) $(id).onclick = reporting(action);
for (const [id, action] of Object.entries(changes)) $(id).onchange = reporting(action);
for (const button of all("[data-tool]")) button.onclick = () => choose({ tool: button.dataset.tool });
VOXELS.forEach(([name, colour], index) => {
  const swatch = element("span", { className: "swatch" });
  const onclick = () => choose({ code: index + 1, tool: ui.tool === "fill" ? "fill" : "paint" });
  const button = element("button", { onclick }, swatch, name);
  [swatch.style.background, button.dataset.key] = [colour, index + 1];
  $("voxels").append(button);
});

document.onkeydown = (event) => {
  if (event.target.matches("input, select") || event.altKey) return;
  const key = event.key.toLowerCase();
  const command = event.ctrlKey || event.metaKey;
  const ids = command ? { z: event.shiftKey ? "redo" : "undo", y: "redo", s: "save" } : { f: "fit", delete: "delete", p: "run" };
  const button = $(ids[key]) ?? (!command && all("[data-key]").find((candidate) => candidate.dataset.key === key));
  if (key === "escape") (editor.cancel(), stop());
  if (!button) return;
  event.preventDefault();
  button.click();
};

$("task").append(...opening.tasks.map((id) => new Option(id)));
$("task").value = opening.policy?.task ?? "Walker-v0";
if (opening.policy) $("control").append(new Option(`the policy ${opening.policy.name}`, "policy", true, true));
[$("file").textContent, $("save").hidden] = [opening.file ?? "", !opening.file];

const kept = JSON.parse(localStorage.getItem(storageKey));
if (kept && JSON.stringify(kept.draft) !== JSON.stringify(opening.draft)) {
  const sameFile = kept.version === opening.version;
  history.now = sameFile ? opening.draft : kept.draft;
  history.commit(sameFile ? kept.draft : opening.draft);
  say(sameFile ? "This is your last draft." : "The file has changed since your last draft. Undo brings the draft back.");
}
ui.selected = Math.max(0, history.now.objects.findIndex(({ name }) => name === "robot"));
listen(view, editor);
new ResizeObserver(redraw).observe($("grid"));
view.fit(history.now);
refresh();
