// Building and updating the page. Strings only ever become text nodes and attribute values, so a client's value cannot
// become markup; the page's Content-Security-Policy forbids the other ways.

export const $ = (id) => document.getElementById(id);

const flatten = (children) => children.flat(Infinity).filter(Boolean);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...flatten(children));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show makes the children an element's content. It changes only what differs, so focus and selected text survive.
export function show(id, ...children) {
  patchChildren($(id), h("div", {}, children));
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, i) => (parent.childNodes[i] ? patch(parent.childNodes[i], node) : parent.append(node)));
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.cloneNode().isEqualNode(model.cloneNode())) patchChildren(node, model);
  else node.replaceWith(model);
}

// table takes columns of {title, kind, cell}: kind is a CSS class, and cell gives a row's content.
export const table = (columns, rows) =>
  h("table", {},
    h("thead", {}, h("tr", {}, columns.map((c) => h("th", { class: c.kind, scope: "col" }, c.title)))),
    h("tbody", {}, rows.map((row) =>
      h("tr", {}, columns.map((c) => h("td", { class: c.kind, "data-label": c.title }, c.cell(row)))))));

export const code = (text) => h("code", {}, text);
export const small = (...children) => h("small", {}, children);
export const muted = (...children) => h("p", { class: "muted" }, children);
export const mark = (tone, text) => h("span", { class: `mark ${tone}` }, text);

// button makes a button that runs the function that was given to onAction, with data as its argument.
export const button = (label, action, data, disabled = false) =>
  h("button", { class: "small", type: "button", "data-action": action, "data-data": JSON.stringify(data), disabled }, label);

export function onAction(action, run) {
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.action === action) run(JSON.parse(target.dataset.data), target);
  });
}
