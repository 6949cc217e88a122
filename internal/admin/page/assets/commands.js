// Commands to copy. The page changes nothing itself.

import { button, code, h, onAction, small } from "./dom.js";

export const quote = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

// The commands reach the admin port the way this page did, so they work through a port-forward or a proxy.
const plain = location.protocol === "http:" && location.pathname === "/" && location.port;
export const admin = `--admin ${quote(plain ? location.host : location.origin + location.pathname)}`;

// Browsers offer the clipboard only on localhost and over HTTPS.
export const copyButton = (text) => isSecureContext && button("Copy", "copy", text);

// command shows lines that are to be run one after the other.
export function command(purpose, ...lines) {
  const text = lines.map((line) => `envoy-rls ${line}`).join(" && ");
  return h("div", { class: "command" }, small(purpose), code(text), copyButton(text));
}

onAction("copy", async (text, pressed) => {
  await navigator.clipboard.writeText(text);
  pressed.textContent = "Copied";
});
