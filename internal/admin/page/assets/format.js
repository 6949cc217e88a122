// Numbers and times, as people read them.

export const count = new Intl.NumberFormat("en").format;

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export const perSecond = (n) => `${threeDigits(n)}/s`;

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

export const moment = (time) =>
  new Date(time).toLocaleString([], { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" });

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

// wait is rounded up, so that whoever waits that long has waited enough.
export function wait(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const at = units.findIndex(([size]) => seconds >= size);
  if (at < 0 || at === units.length - 1) return `${Math.max(Math.ceil(seconds), 0)} s`;
  const [[large, largeUnit], [small, smallUnit]] = units.slice(at);
  const total = Math.ceil(seconds / small) * small;
  const rest = (total % large) / small;
  return `${Math.floor(total / large)} ${largeUnit}${rest > 0 ? ` ${rest} ${smallUnit}` : ""}`;
}

// between takes two of the service's own times, so that a wrong clock in the browser does not matter.
export const between = (earlier, later) => duration((new Date(later) - new Date(earlier)) / 1000);
