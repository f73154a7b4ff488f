// Two versions' differences, by section. Where a line was edited, the words that changed stand out.

import { el, number } from "./dom.js";
import { t } from "./words.js";

const MOST_LINES = 2000;

export function difference({ metadata, changes }) {
  const value = (given) => (typeof given === "string" ? given : JSON.stringify(given));
  const setting = ({ name, before, after }) =>
    el("p.change", `${name}: `, before !== null && el("del", value(before)), " ", after !== null && el("ins", value(after)));
  const sections = [];
  for (const change of changes.slice(0, MOST_LINES)) {
    const heading = change.heading_path.join(" › ");
    if (sections.at(-1)?.heading !== heading) sections.push({ heading, removed: [], added: [] });
    sections.at(-1)[change.change].push(change.text);
  }
  return [
    metadata.map(setting),
    sections.map(section),
    !changes.length && el("p.quiet", t("The text is the same.")),
    changes.length > MOST_LINES && el("p.quiet", t("{} more lines differ.", number(changes.length - MOST_LINES))),
  ];
}

function section({ heading, removed, added }) {
  const paired = removed.length === added.length;
  return el(
    "div",
    el("p.quiet", heading),
    removed.map((text, at) => line("removed", "del", text, paired ? added[at] : "")),
    added.map((text, at) => line("added", "ins", text, paired ? removed[at] : "")),
  );
}

// Marks what lies between the words that both lines begin and end with.
function line(change, tag, text, other) {
  const [own, theirs] = [text, other].map((whole) => whole.split(/(\s+)/));
  const shortest = Math.min(own.length, theirs.length);
  let start = 0;
  let end = 0;
  while (start < shortest && own[start] === theirs[start]) start++;
  while (start + end < shortest && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => own.slice(from, to).join("");
  return el(`p.change.${change}`, part(0, start), el(tag, part(start, own.length - end)), part(own.length - end));
}
