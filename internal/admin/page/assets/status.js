// The head of the page, which says what is wrong, and the list of replicas.

import { fullChart } from "./chart.js";
import { h, mark, show, small, table } from "./dom.js";
import { between, count, perSecond, plural, sum } from "./format.js";
import { lookUp } from "./keys.js";

const allWell = { severity: "good", summary: "Nothing needs attention" };

export function showStatus(status) {
  const calls = withAllRefusals(status);
  showFindings(status.findings, status.welcome ? [] : [allWell]);
  show("tiles", trafficTiles(calls, status), redisTile(status.redis), fleetTiles(status));
  show("calls-chart", fullChart(calls));
  show("replica-list", replicaTable(status));
}

// To a client, a failure mode's refusal is a refusal like any other.
const withAllRefusals = ({ calls, failed_refused: moved }) =>
  ({ ...calls, refused: calls.refused.map((n, i) => n + moved[i]), failed: calls.failed.map((n, i) => n - moved[i]) });

function showFindings(findings, ifNone) {
  const notes = findings.filter((f) => f.severity === "note");
  const problems = findings.filter((f) => f.severity !== "note");
  document.title = problems.length > 0 ? `${problems[0].summary} · envoy-rls` : "envoy-rls";
  show("findings",
    (problems.length > 0 ? problems : ifNone).map((f) =>
      h("div", { class: `finding ${f.severity}` },
        h("strong", {}, f.summary), f.advice && h("p", {}, f.advice, " ", f.key && lookUp(f.key, "Inspect")),
        f.lines && h("ul", {}, f.lines.map((line) => h("li", {}, line))), f.detail && h("pre", {}, f.detail))),
    notes.length > 0 && h("div", { class: "notes" }, notes.map((f) => h("p", {}, h("strong", {}, `${f.summary}. `), f.advice, " ", f.key && lookUp(f.key, "Inspect")))));
}

const tile = (title, value, detail, tone) =>
  h("div", {}, h("dt", {}, title), h("dd", {}, h("strong", { class: tone && `toned ${tone}` }, value), small(detail)));

function trafficTiles(calls, { failed_refused: byFailureMode, alone }) {
  const steps = 3;
  const seconds = steps * calls.step_seconds;
  const rate = (name) => sum(calls[name].slice(-steps)) / seconds;
  const all = sum(["allowed", "refused", "shadow", "failed"].map(rate));
  const refused = rate("refused");
  const failing = sum(byFailureMode.slice(-steps)) / seconds;
  const share = `${((100 * refused) / all).toFixed(1)}% of calls${failing > 0 ? `; ${perSecond(failing)} by a failure mode` : ""}`;
  return [
    tile("Calls", perSecond(all), `decided, last ${seconds} s${alone ? ", this replica alone" : ""}`),
    tile("Refused", perSecond(refused), refused > 0 && share, refused > 0 && "refused"),
  ];
}

function redisTile(redis) {
  if (redis.state === "none") return tile("Redis", "None", "limits are per process");
  const word = { up: redis.full ? "Full" : "Up", degraded: "Partly down", down: "Down" }[redis.state];
  return tile("Redis", word, redis.address, word === "Up" ? "good" : "critical");
}

function fleetTiles({ replicas, alone, time }) {
  const [{ name, rules }] = replicas;
  return [
    tile("Replicas", alone ? "Unknown" : count(replicas.length), `this is ${name}`),
    tile("Rules", plural(rules.limits, "limit"), `${plural(rules.domains, "domain")}, ${loaded(rules, time)}`, rules.error && "warning"),
  ];
}

const loaded = (rules, now) => (rules.loaded_at ? `loaded ${between(rules.loaded_at, now)} ago` : "never loaded");

const replicaTable = ({ replicas, time }) =>
  table([
    { title: "Name", kind: "subject", cell: (r) => [`${r.name} `, r === replicas[0] && mark("note", "this one")] },
    { title: "Version", cell: (r) => r.version },
    { title: "Started", kind: "brief", cell: (r) => `${between(r.started, time)} ago` },
    {
      title: "Rules",
      cell: (r) => [`${plural(r.rules.limits, "limit")}, ${loaded(r.rules, time)} `, r.rules.error && mark("warning", "reload failed")],
    },
    { title: "Calls a minute", kind: "number", cell: (r) => count(r.calls_last_minute) },
    { title: "Refused", kind: "number", cell: (r) => count(r.refused_last_minute) },
  ], replicas);
