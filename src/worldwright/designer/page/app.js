// The page: its panels, its strokes, and what it asks of the server.

import * as drafts from "./draft.js";
import { listen } from "./gestures.js";
import { $, all, ask, element, question, say, showRows } from "./page.js";
import { VOXELS, View } from "./view.js";
import { Work } from "./work.js";

const LARGEST_IMPORT = 16 * 2 ** 20;
const ROOM = 7; // cells kept in view beside a running robot
const FIRST_VIEW = 40; // cells across
const isRobot = ({ name }) => name === "robot";

const opening = await ask("opening").catch((error) => {
  say(error.message, true);
  throw error;
});
const work = new Work(opening);
const { history } = work;
const view = (window.view = new View($("grid")));
const ui = { tool: "paint", code: 3, selected: 0, cursor: null, episode: null, frame: 0, lines: {} };
Object.assign(ui, { busy: false, typing: null, saving: Promise.resolve() }); // `typing` is the id of a field
let stroke = null; // under way: its tool, its first and last cells, and the draft so far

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
  say("");
  [ui.episode, stroke] = [null, null];
  ui.selected = Math.max(0, Math.min(ui.selected, history.now.objects.length - 1));
  remember();
  refresh();
}

function remember() {
  if (!work.remember()) say("The browser will not keep this draft. Save or export it before you leave.", true);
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

/** An object other than the selected one that has one of these cells. */
function ownerOfAny(places) {
  const wanted = new Set(places.map(String));
  return history.now.objects.find((object) => object !== current() && object.cells.some(([x, y]) => wanted.has(`${x},${y}`)));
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
      stroke.blocked ??= ownerOfAny(places);
      object = drafts.painted(object, code ? drafts.vacant(base, ui.selected, places) : places, code);
    } else if (String(cell) !== String(first)) object = drafts.moved(object, cell[0] - first[0], cell[1] - first[1], base);
    Object.assign(stroke, { last: cell, draft: replaced(base, object) });
    redraw();
  },
  finish() {
    if (!stroke) return;
    const { draft, blocked } = stroke;
    commit(draft);
    if (blocked) say(`The cells of “${blocked.name}” were left alone, since “${current().name}” is selected. Select it on the right to edit it.`);
  },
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

/** All of a small grid, or the part of a wide one that the robot is in. */
function showRobot() {
  const { width, height, objects } = history.now;
  const [robot, shown] = [objects.find(isRobot), Math.min(width, FIRST_VIEW)];
  const left = robot?.cells.length ? drafts.bounds(robot).left - shown / 2 : 0;
  view.fit({ width: shown, height }, Math.max(0, Math.min(left, width - shown)));
  redraw();
}

function objectRow(_, index) {
  const button = (className, textContent, onclick) => element("button", { id: `${className}-${index}`, className, textContent, onclick });
  const toggle = (flag) => () => {
    const object = history.now.objects[index];
    commit(replaced(history.now, { ...object, [flag]: !object[flag] }, index));
  };
  const select = () => choose({ selected: index });
  return element("li", {}, button("select", "", select), button("hide", "Hide", toggle("hidden")), button("lock", "Lock", toggle("locked")));
}

function problemRow({ text, index }) {
  const split = element("button", { textContent: "Split", onclick: () => commit(drafts.split(history.now, index)) });
  return element("li", {}, element("span", { textContent: text }), ...(index === undefined ? [] : [split]));
}

function keptRow(entry) {
  const when = entry.time ? new Date(entry.time).toLocaleString([], { dateStyle: "short", timeStyle: "short" }) : "Earlier";
  const button = (textContent, action) => element("button", { textContent, onclick: reporting(action) });
  const restore = button("Restore", () => replaceWorld(() => work.restore(entry)));
  return element("li", {}, element("span", { textContent: when }), restore, button("Discard", () => (work.keeper.discardLike(entry.draft), showKept())));
}

function showKept() {
  const kept = work.kept();
  showRows($("kept"), kept, ({ key, time }) => [key, time], keptRow);
  $("keeping").hidden = !kept.length;
}

function choose(choice) {
  Object.assign(ui, choice);
  editor.cancel();
  refresh();
}

function refresh() {
  const draft = history.now;
  const problems = drafts.problems(draft);
  showRows($("objects"), draft.objects, (_, index) => index, objectRow);
  draft.objects.forEach(({ name, hidden, locked }, index) => {
    $(`select-${index}`).ariaPressed = index === ui.selected;
    if ($(`select-${index}`).textContent !== name) $(`select-${index}`).textContent = name;
    [$(`hide-${index}`).ariaPressed, $(`lock-${index}`).ariaPressed] = [Boolean(hidden), Boolean(locked)];
  });
  showRows($("problems"), problems, (problem) => problem, problemRow);
  showKept();
  [$("unsaved").hidden, document.title] = [!work.isUnsaved, `${work.isUnsaved ? "● " : ""}worldwright designer`];
  ui.lines = opening.tasks[$("task").value];
  for (const button of all("[data-tool]")) button.ariaPressed = button.dataset.tool === ui.tool;
  all("#voxels button").forEach((button, index) => (button.ariaPressed = index + 1 === ui.code));
  for (const id of ["export", "save"]) $(id).disabled = problems.length > 0;
  const label = ui.busy ? "Simulating…" : ui.episode ? "Stop" : "Run";
  if ($("run").textContent !== label) $("run").textContent = label;
  Object.assign($("run"), { ariaBusy: ui.busy, disabled: ui.busy || problems.length > 0 });
  for (const id of ["name", "delete", "rotate", "mirror"]) $(id).disabled = !isEditable(current());
  $("duplicate").disabled = !current()?.cells.length;
  [$("undo").disabled, $("redo").disabled] = [!history.past.length, !history.future.length];
  for (const [id, value] of Object.entries({ width: draft.width, height: draft.height, name: current()?.name ?? "" })) {
    if (id !== ui.typing) $(id).value = value;
  }
  [$("direction").value, $("mirror_enabled").checked] = [draft.metadata.direction ?? "", draft.metadata.mirror_enabled];
  for (const label of all(".wave")) label.hidden = Boolean($("control").value);
  redraw();
}

// Running

function stop() {
  ui.episode = null;
  refresh();
}

async function run() {
  if (ui.episode) return stop();
  const draft = history.now;
  const [task, period, lag, policy] = ["task", "period", "lag", "control"].map((id) => $(id).value);
  say("Simulating. The first run on a machine compiles the engine, which takes about half a minute.");
  ui.busy = true;
  refresh();
  const request = JSON.stringify({ draft, task, period: +period, lag: +lag, policy });
  const episode = await ask("run", request).finally(() => (ui.busy = false));
  if (draft !== history.now) return refresh();
  const steps = `${episode.steps} step${episode.steps === 1 ? "" : "s"}`;
  say(`${task}: a return of ${episode.reward.toFixed(2)} in ${steps}. It ended because ${episode.ending}.`);
  [ui.episode, ui.frame] = [episode, 0];
  refresh();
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

function placeRobot(from) {
  const draft = drafts.withRobot(history.now, from.objects.find(isRobot));
  ui.selected = draft.objects.findIndex(isRobot);
  commit(draft);
}

function replaceWorld(change) {
  change();
  ui.selected = history.now.objects.findIndex(isRobot);
  changed();
  showRobot();
}

async function importFile() {
  const [file] = $("picker").files;
  if (!file) return;
  try {
    if (file.size > LARGEST_IMPORT) throw new Error("The file is larger than the limit of 16 MB.");
    const { draft, isBody } = await ask("import", await file.arrayBuffer());
    if (isBody) placeRobot(draft);
    else replaceWorld(() => work.replace(draft));
    say(`Imported ${file.name}${isBody ? " as the robot" : ""}.`);
  } finally {
    $("picker").value = "";
  }
}

function exportable() {
  const [problem] = drafts.problems(history.now);
  if (problem) throw new Error(`It cannot be written yet, and your draft is kept. ${problem.text}`);
  return history.now;
}

async function exportFile() {
  const { text, remark } = await ask("export", JSON.stringify({ draft: exportable() }));
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  element("a", { href, download: "evogym-world.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  say(`Exported. ${remark}`);
}

const CHOICES = {
  file: { export: "Download this draft" },
  version: { replace: "Save mine, and keep the other version beside it", reopen: "Open the other version, and keep mine as a draft" },
  form: { body: "Save only the robot", world: "Turn the file into a world" },
};

async function saveWith(decided) {
  const draft = exportable();
  try {
    const saved = await ask("save", JSON.stringify({ draft, file: opening.file, version: work.version, ...decided }));
    work.wasSaved(draft, saved);
    remember();
    refresh();
    say(`Saved ${decided.form === "body" ? "the robot to " : ""}${opening.file}. ${saved.remark}`);
  } catch (error) {
    if (!error.conflict) throw error;
    say(error.message, true);
    const choice = await question(error.message, CHOICES[error.conflict]);
    if (choice === "export") await exportFile();
    else if (choice === "reopen") await reopen();
    else if (choice) await saveWith({ ...decided, ...(choice === "replace" ? { replace: true } : { form: choice }) });
  }
}

async function reopen() {
  const file = await ask("opening");
  if (file.file !== opening.file) throw new Error(`The designer now serves ${file.file}. Your draft is kept.`);
  replaceWorld(() => work.reopen(file));
  say("This is the file as it now is. Your draft is listed on the right.");
}

// One at a time, or a second save would name the version that the first is replacing.
const save = () => (ui.saving = ui.saving.catch(() => {}).then(() => saveWith({})));

// Wiring

function reporting(action) {
  return async () => {
    try {
      await action();
    } catch (error) {
      refresh();
      say(error.message, true);
    }
  };
}

function resize(side) {
  const value = +$(side).value;
  if (!Number.isInteger(value) || value < 1 || value > drafts.LARGEST_SIDE) throw new Error("A side is 1 to 256 cells.");
  commit({ ...history.now, [side]: value });
}

function rename() {
  const name = $("name").value.trim();
  if (name === current().name) return;
  if (!name || drafts.unusedName(history.now, name) !== name) throw new Error("Each object needs a name of its own.");
  commit(replaced(history.now, { ...current(), name }));
}

const clicks = {
  undo: () => (work.undo(), changed()),
  redo: () => (history.redo(), changed()),
  discard: () => (work.discard(), changed(), say("The draft is discarded. Undo brings it back.")),
  "trained-robot": () => placeRobot(opening.policy.draft),
  "trained-world": () => replaceWorld(() => work.replace(opening.policy.draft)),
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
  task: stop,
  width: () => resize("width"),
  height: () => resize("height"),
  direction: () => note("direction", $("direction").value || undefined),
  mirror_enabled: () => note("mirror_enabled", $("mirror_enabled").checked),
};
for (const [id, action] of Object.entries(clicks)) $(id).onclick = reporting(action);
for (const [id, action] of Object.entries(changes)) $(id).onchange = reporting(() => ((ui.typing = null), action()));
for (const field of all("input")) Object.assign(field, { oninput: () => (ui.typing = field.id), onblur: () => (ui.typing = null) });
for (const button of all("[data-tool]")) button.onclick = () => choose({ tool: button.dataset.tool });
VOXELS.forEach(([name, colour], index) => {
  const swatch = element("span", { className: "swatch" });
  const onclick = () => choose({ code: index + 1, tool: ui.tool === "fill" ? "fill" : "paint" });
  const button = element("button", { onclick }, swatch, name);
  [swatch.style.background, button.dataset.key] = [colour, index + 1];
  $("voxels").append(button);
});

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const command = event.ctrlKey || event.metaKey;
  if (command && key === "s") {
    event.preventDefault();
    if ($("question").open) return;
    $("grid").focus(); // what was being typed takes effect first
    return reporting(opening.file ? save : exportFile)();
  }
  if (event.target.matches("input, select") || event.altKey || $("question").open) return;
  const ids = command ? { z: event.shiftKey ? "redo" : "undo", y: "redo" } : { f: "fit", delete: "delete", p: "run" };
  const button = $(ids[key]) ?? (!command && all("[data-key]").find((candidate) => candidate.dataset.key === key));
  if (key === "escape") (editor.cancel(), stop());
  if (!button) return;
  event.preventDefault();
  button.click();
};
window.onstorage = (event) => (work.keeper.wasTaken(event) && remember(), showKept());
window.onbeforeunload = (event) => void (work.remember() || event.preventDefault());

$("task").append(...Object.keys(opening.tasks).map((id) => new Option(id)));
$("task").value = opening.policy?.task ?? "Walker-v0";
if (opening.policy) $("control").append(new Option(`the policy ${opening.policy.name}`, "policy", true, true));
[$("file").textContent, $("save").hidden, $("trained").hidden] = [opening.file ?? "", !opening.file, !opening.policy?.draft];

if (work.isUnsaved) say("This is your last draft, which is not saved.");
else if (work.kept().length) say("This is the file. Your unsaved drafts are listed on the right.");
ui.selected = Math.max(0, history.now.objects.findIndex(isRobot));
listen(view, editor);
new ResizeObserver(redraw).observe($("grid"));
refresh();
showRobot();
