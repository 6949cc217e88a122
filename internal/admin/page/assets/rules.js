// The rules in force, a page at a time. The service searches and sorts them.

import { sparkline } from "./chart.js";
import { $, button, code, h, mark, muted, onAction, show, small, table } from "./dom.js";
import { count, sum } from "./format.js";

let offset = 0;

export const rulesRoute = () => `rules?${new URLSearchParams({ q: $("rule-search").value, offset })}`;

export function watchRules(refresh) {
  const turnTo = (to) => {
    offset = to;
    refresh();
  };
  $("rule-search").addEventListener("input", () => turnTo(0));
  onAction("turn-page", turnTo);
}

function total(rule, outcome) {
  const n = sum(rule.checks?.[outcome] ?? []);
  return h("span", { class: n === 0 ? "muted" : outcome !== "allowed" && `toned ${outcome}` }, count(n));
}

const refusals = (rule) => total(rule, sum(rule.checks?.shadow ?? []) > sum(rule.checks?.refused ?? []) ? "shadow" : "refused");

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
  { title: "Allowed", kind: "number", cell: (r) => r.algorithm && total(r, "allowed") },
  { title: "Refused", kind: "number", cell: (r) => r.algorithm && refusals(r) },
];

export function showRules(page) {
  if (page.refusal) return show("rule-list", muted(page.refusal.message));
  const end = page.offset + page.rules.length;
  show("rule-list",
    page.matching === 0 ? muted($("rule-search").value ? "No rule has all these words." : "No rules.") : table(columns, page.rules),
    page.rules.length < page.matching && h("div", { class: "pager" },
      button("Previous", "turn-page", Math.max(page.offset - page.page_size, 0), page.offset === 0),
      button("Next", "turn-page", end, end >= page.matching),
      small(`${count(page.offset + 1)} to ${count(end)} of ${count(page.matching)}`)));
}
