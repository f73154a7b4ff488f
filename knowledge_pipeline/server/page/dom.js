// Builds elements. A string always becomes a text node, so nothing from a document is ever read as markup.

import { language, t } from "./words.js";

// `name` is a tag with its classes, as "p.note". A function among the attributes is an event listener.
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value || value === 0) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, ...rest);
}

export function fill(node, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) all.append(child);
  node.replaceChildren(all);
  return node;
}

// Fills `node` with what `load` gives, unless a later call has been made for the same node.
const newest = new WeakMap();
export async function show(node, load) {
  newest.set(node, load);
  node.setAttribute("aria-busy", "true");
  const content = await load().catch(failure);
  if (newest.get(node) !== load) return;
  node.removeAttribute("aria-busy");
  fill(node, content);
}

export const failure = (error) => el("p.notice.failed", { role: "alert" }, error.message);
export const badge = (word, tone = word) => el(`span.badge.${tone}`, t(word));
export const headings = ({ heading_path, title }) => heading_path.filter((heading) => heading !== title).join(" › ");
export const number = (value) => value.toLocaleString(language);
export const time = (value) => new Date(value).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, n]) => seconds >= 2 * n) ?? ["second", 1];
  const digits = seconds < 10 ? 1 : 0;
  return (seconds / size).toLocaleString(language, { style: "unit", unit, maximumFractionDigits: digits });
}

// A document's address comes from its metadata, where `javascript:` and `data:` could stand too.
export function sourceLink(address) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return null;
  }
  if (!["http:", "https:"].includes(url.protocol)) return null;
  return el("a.source", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, t("Open at the source"), " ↗");
}

function wordsOf(query) {
  const words = (query ?? "").normalize("NFC").match(/[\p{L}\p{N}]+(?:[._-][\p{L}\p{N}]+)*/gu) ?? [];
  const patterns = words.slice(0, 40).flatMap((word) => {
    // A Korean word is also looked for without its last syllables, which are often a particle or an ending.
    if (/[가-힣]$/.test(word)) return [word, word.slice(0, -1), word.slice(0, -2)].filter((part) => part.length > 1);
    return word.length > 3 || /\d|^\p{Lu}{2}/u.test(word) ? [word] : [];
  });
  const escaped = patterns.map((word) => word.replaceAll(".", "\\.").replace(/^(?=[a-z])/i, "\\b").replace(/(?<=[a-z])$/i, "[a-z]*"));
  return escaped.length ? new RegExp(`(${escaped.join("|")})`, "i") : null;
}

export function marked(text, query) {
  const words = wordsOf(query);
  return words ? text.split(words).map((part, at) => (at % 2 ? el("mark", part) : part)) : text;
}

function countWords(text, query) {
  return new Set(text.toLowerCase().split(wordsOf(query) ?? /^/).filter((_, at) => at % 2)).size;
}

// Of a table, its header and the rows that hold most of the query's words.
function tableSnippet(rows, query) {
  const matches = rows.map((row) => countWords(row, query));
  const best = [...rows.keys()].slice(1).sort((a, b) => matches[b] - matches[a]).slice(0, 3).sort((a, b) => a - b);
  const line = (at) => el("tr", rows[at].split(" | ").map((cell) => el(at ? "td" : "th", marked(cell, query))));
  return el("div.excerpt", el("table", el("thead", line(0)), el("tbody", best.map(line))), rows.length > 4 && "…");
}

// Of prose, the text from shortly before its first match.
export function snippet(text, query) {
  // A row whose first cell is empty begins with its bar.
  const lines = text.split("\n").map((line) => line.replace(/^\| /, " | "));
  const [rows, rest] = [true, false].map((wanted) => lines.filter((line) => line.includes(" | ") === wanted));
  const mostlyTable = rows.length > 1 && 2 * rows.join("").length >= text.length;
  if (mostlyTable && countWords(rows.join("\n"), query) >= countWords(rest.join("\n"), query)) return tableSnippet(rows, query);
  const flat = text.replace(/\s+/g, " ");
  const first = flat.search(wordsOf(query) ?? /^/);
  const start = first > 100 ? flat.lastIndexOf(" ", first - 40) + 1 : 0;
  return el("p.snippet", marked((start ? "… " : "") + flat.slice(start), query));
}

export function table(headings, rows) {
  const head = el("thead", el("tr", headings.map((heading) => el("th", t(heading)))));
  const body = el("tbody", rows.map((cells) => el("tr", cells.map((cell) => el("td", cell)))));
  return el("div.scrolls", el("table", head, body));
}
