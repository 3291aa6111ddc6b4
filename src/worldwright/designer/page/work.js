// The draft's history beside its file: what is unsaved, which version it began from, and never losing it.

import { History, meaning } from "./draft.js";
import { Keeper } from "./keeping.js";

export class Work {
  #ours; // the versions of the file that this page opened or wrote, and so may write over
  #restored = new WeakSet(); // drafts from an earlier visit, which only this page's history now holds

  /** `file` is {file, version, draft}, as the server gives it. A draft's `base` is the version that it began from. */
  constructor(file) {
    this.keeper = new Keeper(file.file);
    this.#adopt(file);
    this.history = new History(this.file.draft);
    const last = this.keeper.others().find(({ aside, version }) => !aside && version === file.version);
    if (last) this.restore(last);
  }

  get now() {
    return this.history.now;
  }

  get isUnsaved() {
    return meaning(this.now) !== meaning(this.file.draft);
  }

  /** The version of the file that saving the present draft may replace. */
  get version() {
    return this.#versionOf(this.now);
  }

  /** The kept drafts that differ from this one, from the file and from each other. */
  kept() {
    const seen = new Set([meaning(this.now), meaning(this.file.draft)]);
    return this.keeper.others().filter(({ draft }) => !seen.has(meaning(draft)) && seen.add(meaning(draft)));
  }

  /** False if the browser will not keep the draft. */
  remember() {
    return this.keeper.keep(this.isUnsaved ? this.now : null, this.version);
  }

  undo() {
    const { now, future, past } = this.history;
    if (past.length && this.#restored.has(now)) this.#putAside(future[0] ?? now);
    this.history.undo();
  }

  /** Go on from another draft altogether. The present one is put aside if it is unsaved. */
  replace(draft, base = this.now.base) {
    this.#putAside(this.now);
    this.history.commit({ ...draft, base });
  }

  restore({ draft, version }) {
    this.replace(draft, version);
    this.#restored.add(this.now);
    if (this.remember()) this.keeper.discardLike(draft);
  }

  /** Give up the present draft for the file. Undo brings it back. */
  discard() {
    this.keeper.discardLike(this.now);
    this.history.commit(this.file.draft);
  }

  /** The server has written `draft`, and the file now holds `saved`. */
  wasSaved(draft, saved) {
    this.#ours.add(draft.base).add(saved.version);
    this.file = { ...this.file, version: saved.version, draft: { ...saved.draft, base: saved.version } };
    this.keeper.discardLike(saved.draft);
  }

  /** Open the version of the file that someone else wrote. */
  reopen(file) {
    this.replace(file.draft, file.version);
    this.#adopt(file);
  }

  #adopt({ file, version, draft }) {
    this.file = { file, version, draft: { ...draft, base: version } };
    this.#ours = new Set([version]);
  }

  #versionOf({ base }) {
    return this.#ours.has(base) ? this.file.version : base;
  }

  #putAside(draft) {
    if (meaning(draft) !== meaning(this.file.draft) && !this.keeper.putAside(draft, this.#versionOf(draft))) {
      throw new Error("The browser has no room to keep this draft. Save or export it first, or discard another.");
    }
  }
}
