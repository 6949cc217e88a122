// The latest changes, by people and by reloads.

import { code, small } from "./dom.js";
import { moment } from "./format.js";
import { showList } from "./keys.js";

export const historyRoute = "history?n=50";

function what(e) {
  const subject = [e.domain ?? e.table, e.descriptor ?? e.value].filter(Boolean).join(" ");
  return [`${e.action.replace("_", " ")} `, subject && code(subject), e.details?.slice(0, 3).map((line) => small(line)),
    e.details?.length > 3 && small("The command history lists the rest.")];
}

export function showHistory(answer) {
  showList("history-list", answer, answer.entries, [
    { title: "When", kind: "brief", cell: (e) => moment(e.time) },
    { title: "Change", kind: "subject", cell: what },
    { title: "By", cell: (e) => [e.by ?? e.address ?? e.replica, small(e.reason)] },
  ], "No change is on record. Old ones are dropped, and Redis loses the record if it loses its data.");
}
