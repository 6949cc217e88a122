// The lists that hold clients' values: refused keys, unmatched descriptors and overrides.

import { bar } from "./chart.js";
import { $, button, code, h, mark, muted, onAction, show, small, table } from "./dom.js";
import { between, count, moment, wait } from "./format.js";

const fewRows = 5;
const expanded = new Set();

export const reasons = {
  over_limit: ["refused", "over limit"],
  cooldown: ["refused", "cooldown"],
  too_many_held: ["refused", "too many held"],
  shadow: ["shadow", "shadow"],
  backend_failure: ["failed", "Redis failed"],
};

const chosen = (id) => $(id).querySelector(":checked").value;

export const topRoute = () => `top?since=${chosen("key-span")}`;

export function watchKeys(refresh) {
  for (const id of ["key-kind", "key-span"]) $(id).addEventListener("change", refresh);
  onAction("expand", (id) => {
    if (!expanded.delete(id)) expanded.add(id);
    refresh();
  });
}

export const subject = (key) => [
  code(key.descriptor),
  key.shared && mark("note", "shared by all that match"),
  key.cut && mark("warning", "cut short"),
  small(key.domain, key.hidden && ` · id ${key.id}`),
];

export const lookUp = ({ args, domain, descriptor, example, own_limit }, label) =>
  args && button(label, "look-up", { domain, descriptor: example ?? descriptor, own_limit });

// showList shows an answer's first rows, or why there are none.
export function showList(id, answer, rows, columns, ifEmpty) {
  if (answer.refusal) return show(id, muted(answer.refusal.message));
  const all = expanded.has(id);
  show(id,
    answer.warning && h("p", { class: "toned warning" }, answer.warning),
    rows.length === 0 ? muted(ifEmpty) : table(columns, all ? rows : rows.slice(0, fewRows)),
    rows.length > fewRows && h("div", { class: "pager" }, button(all ? "Show fewer" : `Show all ${rows.length}`, "expand", id)));
}

export function showTop(top, now) {
  const kind = chosen("key-kind");
  const ago = (row) => `${between(row.last_seen, now)} ago`;
  show("shadow-count", top.shadow?.length > 0 && mark("shadow", count(top.shadow.length)));
  showList("key-list", top, top[kind], [
    { title: "Descriptor", kind: "subject", cell: subject },
    { title: kind === "shadow" ? "Would refuse" : "Refusals", kind: "number", cell: (row) => count(row.count) },
    { kind: "trend", cell: (row) => bar(row.count / top[kind][0].count, kind) },
    { title: "Limit", cell: (row) => [row.limit, small(row.rate)] },
    { title: "Last", kind: "brief", cell: (row) => [mark(...reasons[row.reason]), small(ago(row))] },
    { kind: "actions", cell: (row) => lookUp(row, "Inspect") },
  ], kind === "shadow" ? "No shadow limit would have refused anyone." : "No one was refused.");

  showList("unmatched-list", top, top.unmatched, [
    { title: "Descriptor", kind: "subject", cell: subject },
    { title: "Calls", kind: "number", cell: (row) => [count(row.count), small(ago(row))] },
    { kind: "actions", cell: (row) => lookUp(row, "Why?") },
  ], `None in the last ${top.window_seconds / 60} minutes.`);
}

export const effect = (override) => (override.amount === null ? "no limit" : override.rate ?? `amount ${count(override.amount)}`);

export function showOverrides(answer, history, now) {
  showList("override-list", answer, answer.overrides, [
    { title: "Descriptor", kind: "subject", cell: subject },
    { title: "Gets", cell: (o) => [effect(o), small(o.limit)] },
    { title: "Ends in", kind: "number", cell: (o) => [wait((new Date(o.expires) - new Date(now)) / 1000), small(moment(o.expires))] },
    { kind: "actions", cell: (o) => lookUp(o, "Inspect") },
  ], "None is in force. Inspect a key to get the command that sets one.");
  show("ended-overrides", ended(answer, history).map((e) =>
    muted("The override of ", code(e.descriptor), ` in ${e.domain}, made ${between(e.time, now)} ago, has ended.`)));
}

// ended returns the history's latest overrides of descriptors that now have none.
function ended({ overrides }, { entries = [] }) {
  if (!overrides) return [];
  const alike = (a) => (b) => a.domain === b.domain && a.descriptor === b.descriptor;
  const made = entries.filter((e) => e.action === "override_set");
  return made.filter((e) => e === made.find(alike(e)) && !overrides.some(alike(e))).slice(0, 3);
}
