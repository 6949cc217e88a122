// The rules in force, a page at a time. The service searches and sorts them.

import { sparkline } from "./chart.js";
import { $, button, code, h, mark, muted, onAction, show, small, table } from "./dom.js";
import { count, sum } from "./format.js";

let offset = 0;
let turnTo;

export const rulesRoute = () => `rules?${new URLSearchParams({ q: $("rule-search").value, offset })}`;

export function watchRules(refresh) {
  turnTo = (to) => {
    offset = to;
    refresh();
  };
  $("rule-search").addEventListener("input", () => turnTo(0));
  onAction("turn-page", turnTo);
}

// unchecked counts the calls that the failure mode open has let pass.
const unchecked = (rule) => sum(rule.checks?.failed ?? []);

function total(rule, outcome) {
  const n = sum(rule.checks?.[outcome] ?? []) + (outcome === "allowed" ? unchecked(rule) : 0);
  if (!rule.algorithm || (outcome === "shadow" && n === 0 && !rule.shadow_mode)) return "";
  if (rule.partial && n === 0) return small("not tracked");
  return h("span", { class: n === 0 ? "muted" : outcome !== "allowed" && `toned ${outcome}` }, rule.partial && "at least ", count(n));
}

const columns = [
  {
    title: "Rule", kind: "subject",
    cell: (r) => [
      code(r.path), r.name && mark("note", r.name), r.shadow_mode && mark("shadow", "shadow"),
      h("small", { title: r.source }, `${r.domain} · ${r.source.split("/").pop()}`),
    ],
  },
  { title: "Limit", cell: (r) => [r.rate, r.algorithm && small(`${r.algorithm} · on failure: ${r.failure_mode}`)] },
  { kind: "trend", cell: (r) => r.checks && sparkline(r.checks) },
  { title: "Allowed", kind: "number", cell: (r) => [total(r, "allowed"), unchecked(r) > 0 && small(`${count(unchecked(r))} unchecked`)] },
  { title: "Refused", kind: "number", cell: (r) => total(r, "refused") },
];

const shadowColumn = { title: "Would refuse", kind: "number", cell: (r) => total(r, "shadow") };

export function showRules(page) {
  if (page.refusal) return show("rule-list", muted(page.refusal.message));
  if (page.offset > 0 && page.offset >= page.matching) { // The rules have shrunk.
    return turnTo(Math.max(Math.ceil(page.matching / page.page_size) - 1, 0) * page.page_size);
  }
  const shown = page.rules.some(shadowColumn.cell) ? [...columns, shadowColumn] : columns;
  const end = page.offset + page.rules.length;
  show("rule-list",
    page.matching === 0 ? muted($("rule-search").value ? "No rule has all these words." : "No rules.") : table(shown, page.rules),
    page.rules.length < page.matching && h("div", { class: "pager" },
      button("Previous", "turn-page", Math.max(page.offset - page.page_size, 0), page.offset === 0),
      button("Next", "turn-page", end, end >= page.matching),
      small(`${count(page.offset + 1)} to ${count(end)} of ${count(page.matching)}`)));
}
