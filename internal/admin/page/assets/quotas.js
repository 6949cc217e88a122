// How limits are divided among the Envoys that use the quota service. Hidden while this replica has none.

import { $, mark, show, small } from "./dom.js";
import { count, perSecond, plural } from "./format.js";
import { lookUp, showList, subject } from "./keys.js";

function greatestShare(s) {
  if (s.unlimited) return "unlimited";
  const failure = s.failure_mode && mark("failed", `failure mode: ${s.failure_mode}`);
  if (failure && s.failure_mode !== "local") return failure;
  if ((s.left ?? s.greatest_share) <= 0) return [mark("refused", "spent"), small(failure)];
  return [s.left ? `${count(s.left)} left` : perSecond(s.greatest_share), small(failure)];
}

export function showQuotas(quotas) {
  $("quotas").hidden = !quotas.streams;
  if (!quotas.streams) return;
  const load = [plural(quotas.streams, "stream"), plural(quotas.buckets, "bucket"), plural(quotas.counters, "counter")];
  show("quota-load", `${load.join(", ")} on this replica; each row is over all replicas`);
  showList("quota-list", quotas, quotas.shares, [
    { title: "Descriptor", kind: "subject", cell: subject },
    { title: "Limit", cell: (s) => [`${s.limit} `, s.shadow && mark("shadow", "shadow"), small(s.unlimited ? "unlimited" : s.rate)] },
    { title: "Buckets on all Envoys", kind: "number", cell: (s) => count(s.envoys) },
    { title: "Demand", kind: "number", cell: (s) => [perSecond(s.demand), s.callers > 0 && small(`and ${perSecond(s.callers)} in calls`)] },
    { title: "Admitted", kind: "number", cell: (s) => perSecond(s.admitted) },
    { title: "Greatest share, or left", kind: "number", cell: greatestShare },
    { kind: "actions", cell: (s) => lookUp(s, "Inspect") },
  ], "No limit applies to these buckets.");
}
