// An opened hit: its lines or its PDF page, and its document's versions with their differences.

import { address, ask, go, json } from "./api.js";
import { difference } from "./difference.js";
import { badge, el, headings, marked, number, show, sourceLink, time } from "./dom.js";
import { t } from "./words.js";

const WARNINGS = {
  superseded: "Another version of this document is in force now.",
  ended: "No version of this document is in force now.",
};

export const evidence = (state) => (state.doc ? versions(state) : citation(state));

function frame(state, about, ...content) {
  const { doc, from, to, ...rest } = state;
  const tab = (label, target, current) => el("a", { href: address(target), "aria-current": current && "page" }, t(label));
  return el(
    "article.card",
    el("div.row", el("h2", about.title), sourceLink(about.url)),
    el("p.path", `${about.source} / ${about.path}`),
    el("nav", state.cite && tab("Passage", rest, !doc), tab("Versions", { ...rest, doc: about.document_id }, doc)),
    content,
  );
}

async function citation(state) {
  const { passage, lines, pages } = await json(state, ["citations", state.cite]);
  const text = el("p.passage", marked(passage.text, state.q));
  const line = ({ number, text }) => el("div.line", el("span.number", number), el("span", marked(text, state.q)));
  return frame(
    state,
    passage,
    WARNINGS[passage.standing] && el("p.notice.warned", t(WARNINGS[passage.standing])),
    headings(passage) && el("h3", headings(passage)),
    lines.length > 0 && el("div.lines", lines.map(line)),
    pages.map((page) => pdfPage(state, page, passage.places)),
    lines.length || pages.length ? el("details", el("summary", t("Indexed text")), text) : text,
  );
}

function pdfPage(state, page, places) {
  const sheet = el("div.sheet");
  const boxes = places.filter((place) => place.page === page).flatMap((place) => place.boxes ?? []).map(box);
  // An <img> cannot send the credential, so the image is fetched first.
  const load = async () => {
    const src = URL.createObjectURL(await (await ask(state, ["citations", state.cite, "pages", page])).blob());
    const image = el("img", { src, alt: t("Page {}", page) });
    await image.decode().finally(() => URL.revokeObjectURL(src));
    return [image, boxes];
  };
  show(sheet, load).then(() => {
    if (page === places[0].page) boxes[0]?.scrollIntoView({ block: "nearest" });
  });
  return el("figure", el("figcaption.quiet", t("Page {}", page)), sheet);
}

function box([left, top, right, bottom]) {
  const node = el("div.box");
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [side, share] of Object.entries(sides)) node.style[side] = `${share * 100}%`;
  return node;
}

async function versions(state) {
  const found = await json(state, ["documents", state.doc]);
  const ids = found.versions.map((version) => version.document_version_id);
  const [from, to] = [state.from ?? ids.at(-2), state.to ?? ids.at(-1)];
  const name = (id) => t("Version {}", ids.indexOf(id) + 1);
  const row = ({ document_version_id: id, metadata, standing, modified_at, characters, path }) =>
    el(
      "li",
      el("strong", name(id)),
      badge(standing),
      el("span", time(modified_at)),
      metadata.revision && el("span", t("revision {}", metadata.revision)),
      metadata.valid_to && el("span", t("until {}", time(metadata.valid_to))),
      path !== found.path && el("span.path", path),
      el("span.quiet", t("{} characters", number(characters))),
    );
  const picker = (side, label, chosen) =>
    el(
      "select",
      { "aria-label": t(label), change: (event) => go({ ...state, from, to, [side]: event.target.value }) },
      ids.map((id) => el("option", { value: id, selected: id === chosen }, name(id))),
    );
  const changes = el("div.difference");
  if (from) show(changes, async () => difference(await json(state, ["documents", state.doc, "diff"], { query: [["from", from], ["to", to]] })));
  return frame(
    state,
    { ...found, url: found.versions.at(-1).metadata.url },
    el("ul.versions", found.versions.map(row).reverse()),
    from ? el("div.row", el("h3", t("Differences")), picker("from", "Earlier version", from), "→", picker("to", "Later version", to)) : el("p.quiet", t("There is no other version that you may read.")),
    changes,
  );
}
