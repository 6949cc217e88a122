// The box that explains a descriptor, shows its counters and gives the commands that change them.

import { api, orRefusal, Refusal } from "./api.js";
import { bar } from "./chart.js";
import { admin, command, quote } from "./commands.js";
import { $, code, h, mark, muted, onAction, show, small, table } from "./dom.js";
import { count, duration, moment } from "./format.js";
import { effect } from "./keys.js";

const outcomes = {
  unmatched: "No rule matches, so nothing limits this descriptor.",
  unlimited: "Its rule is unlimited.",
  exempt: "Its rule is exempt: the whole call passes.",
  skipped: "No limit applies to it.",
};

let target; // that the box shows, and keeps up to date
let latest = 0; // numbers the questions, so that a slow answer cannot overwrite a newer one

export function watchLookup() {
  const form = $("lookup-form");
  let edited = false;
  const setOwnLimit = (limit = "") => Object.assign(form.own_limit, { value: limit, hidden: !limit });
  form.addEventListener("input", () => {
    edited = true;
    setOwnLimit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A key that was picked from a list may end in a space, or have a limit of its own.
    if (edited || !target) target = { domain: form.domain.value.trim(), descriptor: form.descriptor.value.trim() };
    refreshLookup();
  });
  onAction("look-up", async (picked) => {
    [target, edited, form.domain.value, form.descriptor.value] = [picked, false, picked.domain, picked.descriptor];
    setOwnLimit(picked.own_limit);
    await refreshLookup();
    $("lookup-answer").focus({ preventScroll: true });
    $("lookup").scrollIntoView();
  });
}

export async function refreshLookup() {
  if (!target) return;
  const [mine, asked] = [++latest, target];
  let answer;
  try {
    const live = ["inspect", "usage"].map((route) => api(route, asked).catch(orRefusal));
    const [explanation, inspection, usage] = await Promise.all([api("explain", asked), ...live]);
    answer = [
      asked.own_limit ? h("p", {}, `Envoy sends this descriptor with a limit of its own, ${asked.own_limit}.`) : explain(explanation, inspection),
      inspection.refusal ? muted(`No live counters. ${inspection.refusal.message}`) : inspect(inspection, usage.usage ?? []),
    ];
  } catch (error) {
    answer = h("p", { class: "toned critical" }, error instanceof Refusal ? error.message : "The service does not answer. Still trying.");
  }
  if (mine === latest) show("lookup-answer", answer);
}

const item = (tone, words) => (it) => h("p", { class: `dot ${tone}` }, code(it.name), ` ${words}${it.why} `, small(it.source));

// Under a list, a text may name a client whose counters are shown below. It is then no request to explain.
function explain({ hints = [], descriptors: [d] }, { client }) {
  if (client) return [];
  return [
    outcomes[d.outcome] && h("strong", {}, outcomes[d.outcome]),
    d.attributes && h("p", { class: "dot note" }, "Read as ", code(d.attributes)),
    d.exemptions?.map(item("good", "")),
    d.steps.map((step) => [
      h("p", { class: "dot good" }, code(step.entry), " matches ", code(step.rule), " ", small(step.source)),
      step.row && h("p", { class: "dot note" }, step.row),
    ]),
    d.phase && h("p", { class: "dot note" }, `Its last entry makes it a ${d.phase}, and takes no part in matching.`),
    d.stopped_at && h("p", { class: "dot critical" }, code(d.stopped_at), " matches nothing"),
    [...hints, ...(d.hints ?? [])].map((hint) => h("p", { class: "dot warning" }, hint.text)),
    d.limits?.map((l) => h("p", { class: "dot note" }, code(l.name), ` is ${describe(l)}`)),
    d.passed_over?.map(item("note", "does not apply: ")),
    d.more_passed_over && muted(`Nor do ${count(d.more_passed_over)} more items.`),
  ];
}

const describe = (l) => [
  l.unlimited ? "unlimited" : `${l.rate}, ${l.algorithm}`,
  l.burst && `burst ${count(l.burst)}`,
  l.cooldown && `cooldown ${l.cooldown}`,
  l.forget_after && `offences forgotten after ${l.forget_after}`,
  l.lease && `lease ${l.lease}`,
  l.charge_on && `charged on ${l.charge_on}`,
  l.cost_from && `costing ${l.cost_from}`,
  l.counted_by?.length > 0 && `counted by ${l.counted_by.join(" and ")}`,
  l.waived && `but does not apply: ${l.waived}`,
].filter(Boolean).join(", ");

function state(c) {
  if (!c.refusing) return mark("good", "has room");
  const wait = c.retry_in_seconds > 0 ? `for ${duration(c.retry_in_seconds)}` : "always";
  if (c.shadow_mode) return mark("shadow", `would refuse ${wait}`);
  return mark("refused", `${c.cooldown_in_seconds > 0 ? "in cooldown" : "refuses"} ${wait}`);
}

const annexNotes = (c) => [
  c.reservations && `${c.algorithm === "concurrency" ? "places in use" : "reservations open"} ${count(c.reservations)}`,
  c.expired_leases && `leases that ran out ${count(c.expired_leases)}`,
  c.offences && `offences ${count(c.offences)}`,
].filter(Boolean).map((note) => small(note));

const usageTable = (lines) => table([
  { title: "Usage", kind: "subject", cell: (u) => u.limit },
  { title: "Window", cell: (u) => `${moment(u.window_start)} to ${moment(u.window_end)}` },
  { title: "Used", kind: "number", cell: (u) => (u.unlimited ? count(u.used) : `${count(u.used)} of ${count(u.amount)}`) },
], lines);

function commands({ counters, overrides, args }) {
  const shared = [...new Set(counters.map((c) => c.shared_by).filter(Boolean))].map((pattern) => [" ", code(pattern)]);
  const refusing = counters.filter((c) => c.refusing && !c.shadow_mode);
  const raise = (c) => {
    const amount = Math.max(2 * c.amount, 10);
    const which = counters.length > 1 ? ` --limit ${quote(c.limit)}` : "";
    return command(`Give it ${c.rate.replace(/^\d+/, count(amount))} for an hour`, `override ${admin} --amount ${amount}${which} --for 1h ${args}`);
  };
  return [
    overrides.map((o) => command("End the override", `override ${admin} --remove ${o.id}`)),
    args && counters.length > 0 && [
      command("Let it through for an hour", `override ${admin} --unlimited --for 1h ${args}`),
      (refusing.length > 0 ? refusing : counters).filter((c) => !c.unlimited).map(raise),
      command("Clear its usage", `reset ${admin} ${args}`),
      shared.length > 0 && h("p", { class: "toned warning" }, "A counter here is shared. Clearing it or raising it does so for all of", shared, "."),
      sessionStorage.getItem("token") && muted("The commands need the admin token too, in RLS_ADMIN_TOKEN."),
    ],
  ];
}

function inspect(inspection, usage) {
  const { counters, overrides } = inspection;
  const windows = usage.filter((u) => u.window_end && new Date(u.window_end) - new Date(u.window_start) >= 3600_000);
  return [
    overrides.map((o) => h("p", { class: "dot warning" }, `Override: ${effect(o)}${o.limit ? ` for ${o.limit}` : ""}, until ${moment(o.expires)}`)),
    inspection.top_ups?.map((t) => h("p", { class: "dot note" }, `Top-up: ${count(t.add)} more for ${t.limit}, until ${moment(t.expires)}`)),
    counters.length > 0 && table([
      {
        title: "Counter", kind: "subject",
        cell: (c) => [`${c.limit} `, c.shared_by && mark("note", "shared"), small(`${c.unlimited ? "unlimited" : c.rate}${c.set_by ? `, set by ${c.set_by}` : ""} · id ${c.id}`)],
      },
      { title: "State", cell: (c) => [state(c), annexNotes(c)] },
      { title: "Left", kind: "number", cell: (c) => !c.unlimited && `${count(c.remaining)} of ${count(c.capacity)}` },
      { kind: "trend", cell: (c) => bar(c.remaining / Math.max(c.capacity, 1), c.refusing ? "refused" : "allowed") },
      { title: "Full in", kind: "number", cell: (c) => duration(c.reset_in_seconds) },
    ], counters),
    windows.length > 0 && usageTable(windows),
    commands(inspection),
  ];
}
