// Keeps the page up to date, and says so when it cannot.

import { api, orRefusal, ProxyAnswer, Refusal, setToken } from "./api.js";
import { $, h, show } from "./dom.js";
import { clock } from "./format.js";
import { historyRoute, showHistory } from "./history.js";
import { showOverrides, showTop, topRoute, watchKeys } from "./keys.js";
import { refreshLookup, watchLookup } from "./lookup.js";
import { showQuotas } from "./quotas.js";
import { rulesRoute, showRules, watchRules } from "./rules.js";
import { showStatus } from "./status.js";
import { showWelcome } from "./welcome.js";

const refreshEvery = 2000;

let timer;
let latest = 0; // numbers the refreshes, so that a slow answer cannot overwrite a newer one
let lastContact;

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  refreshLookup();
  try {
    const parts = [rulesRoute(), topRoute(), "overrides", "quotas", historyRoute].map((route) => api(route).catch(orRefusal));
    const answers = await Promise.all([api("status"), ...parts]);
    if (mine === latest) showAll(...answers);
  } catch (error) {
    if (mine === latest) showFailure(error);
  }
  if (mine === latest && !document.hidden) timer = setTimeout(refresh, refreshEvery);
}

function showAll(status, rules, top, overrides, quotas, history) {
  showStatus(status);
  showWelcome(status.welcome);
  showHistory(history);
  showRules(rules);
  showTop(top, status.time);
  showOverrides(overrides, history, status.time);
  showQuotas(quotas);
  askForToken(top.refusal);
  lastContact = Date.now();
  showContact("good", `Live at ${clock(lastContact)}`);
}

function showFailure(error) {
  if (error instanceof Refusal) {
    askForToken(error);
    showContact("warning", "Locked", error.status !== 401 && [h("strong", {}, "This page is locked"), h("p", {}, error.message)]);
    return;
  }
  document.title = "No contact · envoy-rls";
  const byProxy = error instanceof ProxyAnswer;
  const cause = byProxy ? error.message : "The replica or the port-forward may have ended.";
  showContact("critical", "No contact", [
    h("strong", {}, "Lost contact with the service"),
    h("p", {}, lastContact && `What is below is from ${clock(lastContact)}. `, `${cause} Still trying.`),
    !byProxy && h("pre", {}, error.message),
  ]);
}

function showContact(tone, text, banner) {
  show("contact", h("span", { class: `dot ${tone}` }, text));
  show("lost", banner);
  $("lost").hidden = !banner;
  document.body.classList.toggle("stale", tone !== "good");
}

function askForToken(refusal) {
  $("token").hidden = refusal?.status !== 401;
  show("token-reason", refusal?.message);
}

$("unstarted").remove();
$("token").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken($("token-value").value.trim());
  event.target.reset();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
watchKeys(refresh);
watchRules(refresh);
watchLookup();
refresh();
