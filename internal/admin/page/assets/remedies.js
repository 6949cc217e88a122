// The commands that let a client through, each with the reason that has been typed.

import { admin, command, quote } from "./commands.js";
import { $, code, h, muted } from "./dom.js";
import { count } from "./format.js";

const change = (verb, rest) => `${verb} ${admin} --reason ${quote($("reason").value.trim())} ${rest}`;

// A limit may have several counters, and one override is for them all.
const neediestOfEachLimit = (counters) =>
  [...new Map(counters.toSorted((a, b) => a.ample_amount - b.ample_amount).map((c) => [c.limit, c])).values()];

// raise is one command for all these counters. No amount ends a cooldown, so that takes a reset as well.
function raise(counters, args) {
  if (!counters.every((c) => c.ample_amount)) return undefined;
  const limits = neediestOfEachLimit(counters);
  const cooling = counters.some((c) => c.cooldown_in_seconds > 0);
  const who = limits.some((c) => c.shared_by) ? "all who share it" : "it";
  const rates = limits.map((c) => c.rate.replace(/^\d+/, count(c.ample_amount))).join(" and ");
  const lines = limits.map((c) => change("override", `--limit ${quote(c.limit)} --amount ${c.ample_amount} --for 1h ${args}`));
  if (cooling) lines.push(change("reset", args));
  return command(`Give ${who} ${rates} for an hour${cooling ? ", and clear its usage and cooldown" : ""}`, ...lines);
}

export function remedies({ counters, overrides, args, client }) {
  const ends = overrides.map((o) => command(`End the override${o.limit ? ` of ${o.limit}` : ""}`, change("override", `--remove ${o.id}`)));
  if (!args || counters.length === 0) return ends;
  const shared = [...new Set(counters.map((c) => c.shared_by).filter(Boolean))].map((pattern) => [" ", code(pattern)]);
  const refusing = counters.filter((c) => c.refusing && !c.shadow_mode);
  return [
    ...ends,
    command(`Let it through ${client ? "these limits " : ""}for an hour`, change("override", `--unlimited --for 1h ${args}`)),
    refusing.length > 0 ? raise(refusing, args) : neediestOfEachLimit(counters.filter((c) => c.ample_amount)).map((c) => raise([c], args)),
    counters.some((c) => c.amount > 0) && command("Clear its usage", change("reset", args)),
    shared.length > 0 && h("p", { class: "toned warning" }, "A counter here is shared. Clearing it or raising it does so for all of", shared,
      ". They can use it up again. That refuses this one too, unless it is let through."),
    sessionStorage.getItem("token") && muted("The commands need the admin token too, in RLS_ADMIN_TOKEN."),
  ];
}
