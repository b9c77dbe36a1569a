export const count = (n: number, noun: string) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const capitalize = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(n: number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  const value = n / 1024 ** power;
  return `${value.toFixed(value < 10 && power > 0 ? 1 : 0)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms: number) {
  const seconds = Math.floor(Math.abs(ms) / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return seconds < 730 * 86400 ? count(Math.floor(seconds / 86400), "day") : count(Math.floor(seconds / (365 * 86400)), "year");
}

/** Reads a Kubernetes quantity, such as 250m or 512Mi. */
export function quantity(text = "") {
  const [, number = "0", prefix = "", binary] = /^([\d.]+(?:e\d+)?)([numkKMGTPE]?)(i?)$/.exec(text) ?? [];
  const power = prefix ? "num kMGTPE".indexOf(prefix.replace("K", "k")) - 3 : 0;
  return Number(number) * (binary ? 1024 : 1000) ** power;
}

/** Reports whether every word of a search is in one of the texts. */
export function matches(search: string, ...texts: (string | undefined)[]) {
  if (!search) return true;
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

export const compare = new Intl.Collator("en", { numeric: true }).compare;
