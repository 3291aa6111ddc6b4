// Unsaved work, kept in the browser until it is saved or discarded.
//
// Each visit to the page has an entry of its own, so that two tabs never write over each other. An entry is
// {version, draft, time}, where `version` is that of the file when the draft began. One that is `aside` is only
// listed, and never opened by itself.

import { meaning } from "./draft.js";

export class Keeper {
  #prefix;
  #own;

  constructor(file) {
    this.#prefix = `worldwright draft ${file ?? ""}`;
    this.#own = this.#newKey();
  }

  /** The entries of other visits and those put aside, newest first, each with its `key`. */
  others() {
    const keys = attempt(() => Object.keys(localStorage)) ?? [];
    return keys
      .filter((key) => key !== this.#own && (key === this.#prefix || key.startsWith(`${this.#prefix}\n`)))
      .map((key) => ({ time: 0, ...attempt(() => JSON.parse(localStorage.getItem(key))), key }))
      .filter(({ draft }) => attempt(() => meaning(draft)))
      .sort((a, b) => b.time - a.time);
  }

  /** Keep this visit's work, or with no draft forget it. False if the browser refuses. */
  keep(draft, version) {
    if (!draft) return this.discard(this.#own);
    return this.#write(this.#own, { version, draft });
  }

  putAside(draft, version) {
    const known = this.others().some((entry) => entry.aside && meaning(entry.draft) === meaning(draft));
    return known || this.#write(this.#newKey(), { version, draft, aside: true });
  }

  discard(key) {
    attempt(() => localStorage.removeItem(key));
    return true;
  }

  /** Discard the other entries that say the same as `draft`. */
  discardLike(draft) {
    for (const entry of this.others()) if (meaning(entry.draft) === meaning(draft)) this.discard(entry.key);
  }

  /** Whether a `storage` event has taken this visit's entry, as another tab does that goes on from it. */
  wasTaken({ key, newValue }) {
    return key === null || (key === this.#own && newValue === null);
  }

  #write(key, entry) {
    return attempt(() => (localStorage.setItem(key, JSON.stringify({ ...entry, time: Date.now() })), true)) ?? false;
  }

  #newKey() {
    return `${this.#prefix}\n${crypto.randomUUID()}`;
  }
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
