// The box that explains a descriptor, shows its counters, and offers commands and a link.

import { api, orRefusal, ProxyAnswer, Refusal } from "./api.js";
import { bar } from "./chart.js";
import { copyButton } from "./commands.js";
import { $, code, h, mark, muted, onAction, show, small, table } from "./dom.js";
import { count, duration, moment, wait } from "./format.js";
import { effect, reasons } from "./keys.js";
import { remedies } from "./remedies.js";

const outcomes = {
  unmatched: "No rule matches, so nothing limits this descriptor.",
  unlimited: "Its rule is unlimited.",
  exempt: "Its rule is exempt: the whole call passes.",
  skipped: "No limit applies to it.",
};

const linkStart = "#lookup?";

let target; // that the box shows, and keeps up to date
let inspected; // the last answer about it, if there was one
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
  const pick = async (picked) => {
    [target, edited, form.domain.value, form.descriptor.value] = [picked, false, picked.domain, picked.descriptor];
    setOwnLimit(picked.own_limit);
    await refreshLookup();
    $("lookup-answer").focus({ preventScroll: true });
    $("lookup").scrollIntoView();
  };
  const followLink = () => {
    if (!location.hash.startsWith(linkStart)) return;
    const { domain = "", descriptor = "", own_limit } = Object.fromEntries(new URLSearchParams(location.hash.slice(linkStart.length)));
    pick({ domain, descriptor, own_limit });
  };
  onAction("look-up", pick);
  $("reason").addEventListener("input", showRemedies);
  addEventListener("hashchange", followLink);
  followLink();
}

export async function refreshLookup() {
  if (!target) return;
  const [mine, asked] = [++latest, target];
  let answer, found;
  try {
    const live = ["inspect", "usage"].map((route) => api(route, asked).catch(orRefusal));
    const [explanation, inspection, usage] = await Promise.all([api("explain", asked), ...live]);
    answer = [
      asked.own_limit ? h("p", {}, `Envoy sends this descriptor with a limit of its own, ${asked.own_limit}.`) : explain(explanation, inspection),
      inspection.refusal ? muted(`No live counters. ${inspection.refusal.message}`) : inspect(inspection, usage.usage ?? []),
    ];
    found = inspection.refusal ? undefined : inspection;
  } catch (error) {
    const explained = error instanceof Refusal || error instanceof ProxyAnswer;
    answer = h("p", { class: "toned critical" }, explained ? error.message : "The service does not answer. Still trying.");
  }
  if (mine !== latest) return;
  inspected = found;
  $("lookup-answer").hidden = false;
  show("lookup-facts", answer);
  showRemedies();
}

function showRemedies() {
  const commands = inspected ? remedies(inspected) : [];
  $("why").hidden = commands.length === 0;
  show("lookup-commands", commands);
}

// A link has the descriptor as the service shows it, with its secrets masked. No server is sent what follows the #.
function link({ domain, descriptor, own_limit }) {
  const url = new URL(linkStart + new URLSearchParams({ domain, descriptor, ...(own_limit && { own_limit }) }), location.href).href;
  return h("p", { class: "fields" }, h("a", { id: "lookup-link", href: url }, "Link to this look-up"), copyButton(url));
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

// state is what the next call would get.
function state(c) {
  if (!c.refusing) return mark("good", "has room");
  const cooling = c.cooldown_in_seconds > 0 && c.cooldown_in_seconds >= c.retry_in_seconds;
  let until = c.algorithm === "concurrency" && !cooling ? "until a request ends" : `for ${wait(c.retry_in_seconds)}`;
  if (c.retry_in_seconds === 0) until = "always";
  if (c.shadow_mode) return mark("shadow", `would refuse ${until}`);
  return mark("refused", `${cooling ? "in cooldown" : "refuses"} ${until}`);
}

const lastRefusal = ({ last_refusal: r }) => r && [
  `${duration(r.seconds_ago)} ago: ${reasons[r.reason][1]}${r.cost > 1 ? `, at a cost of ${count(r.cost)}` : ""}`,
  r.of_another && small("another who shares the counter"),
];

const stateNotes = (c) => [
  c.cooldown_in_seconds > 0 && c.cooldown_in_seconds < c.retry_in_seconds && `in cooldown for the first ${wait(c.cooldown_in_seconds)}`,
  c.cost > 1 && `if it costs ${count(c.cost)}`,
  c.reservations && `${c.algorithm === "concurrency" ? "places in use" : "reservations open"} ${count(c.reservations)}`,
  c.expired_leases && `leases that ran out ${count(c.expired_leases)}`,
  c.offences && `offences ${count(c.offences)}`,
].filter(Boolean).map((note) => small(note));

const usageTable = (lines) => table([
  { title: "Usage", kind: "subject", cell: (u) => u.limit },
  { title: "Window", cell: (u) => `${moment(u.window_start)} to ${moment(u.window_end)}` },
  { title: "Used", kind: "number", cell: (u) => (u.unlimited ? count(u.used) : `${count(u.used)} of ${count(u.amount)}`) },
], lines);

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
      { title: "Next call", cell: (c) => [state(c), stateNotes(c)] },
      { title: "Left", kind: "number", cell: (c) => !c.unlimited && `${count(c.remaining)} of ${count(c.capacity)}` },
      { kind: "trend", cell: (c) => bar(c.remaining / Math.max(c.capacity, 1), c.refusing ? "refused" : "allowed") },
      { title: "Full in", kind: "number", cell: (c) => c.algorithm !== "concurrency" && wait(c.reset_in_seconds) },
      ...(counters.some(lastRefusal) ? [{ title: "Last refused", cell: lastRefusal }] : []),
    ], counters),
    windows.length > 0 && usageTable(windows),
    inspection.args && link(inspection),
  ];
}
