// What all parts of the page share: elements, messages, questions and the server. Users' text only ever goes into
// textContent.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function say(text, isError = false) {
  $("message").textContent = text;
  $("message").classList.toggle("error", isError);
}

/** The server's answer. A refusal is thrown, with the kind of any `conflict`. */
export async function ask(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const response = await fetch(`api/${route}`, body && post).catch(() => {
    throw new Error("The designer's server does not answer. Your draft is kept: start it again, and reload.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { conflict: answer.conflict });
  return answer;
}

/** The name of the choice that the user takes, or "" for none. */
export function question(text, choices) {
  const buttons = Object.entries({ ...choices, "": "Cancel" }).map(([value, textContent]) =>
    element("button", { value, textContent, autofocus: !value }),
  );
  $("asked").textContent = text;
  $("answers").replaceChildren(...buttons);
  $("question").returnValue = "";
  $("question").showModal();
  return new Promise((resolve) => ($("question").onclose = () => resolve($("question").returnValue)));
}

/** Show `items` in a list, leaving the rows that would not change: a button that is replaced loses its click. */
export function showRows(list, items, describe, makeRow) {
  const rows = items.map((item, index) => {
    const [old, description] = [list.children[index], JSON.stringify(describe(item, index))];
    return old?.description === description ? old : Object.assign(makeRow(item, index), { description });
  });
  rows.forEach((row, index) => {
    if (!list.children[index]) list.append(row);
    else if (list.children[index] !== row) list.children[index].replaceWith(row);
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}
