// The search form, the hits, and beside them the hit that is open.

import { address, go, json, listed } from "./api.js";
import { badge, el, headings, show, snippet } from "./dom.js";
import { evidence } from "./evidence.js";
import { t } from "./words.js";

const LISTS = { paths: "Files or folders", tags: "Tags", sources: "Sources", classes: "Classes", languages: "Languages" };
const DATES = { modified_after: "Modified from", modified_before: "Modified before", as_of: "In force on" };
const FILTERS = Object.keys({ ...LISTS, ...DATES });
const MODES = { hybrid: "Hybrid", keyword: "Keyword", vector: "Vector" };

export function searchView(me) {
  const hits = el("section.hits", { "aria-live": "polite" });
  const detail = el("section.detail");
  let state, searched;
  const form = searchForm(me, (values) => {
    searched = null; // the same words again may find a newer release
    go({ view: "search", collection: state.collection, ...values });
  });

  function markOpen() {
    for (const hit of hits.querySelectorAll(".hit")) hit.setAttribute("aria-current", hit.dataset.citation === state.cite);
  }

  async function update(next) {
    state = next;
    const { cite, doc, from, to, ...asked } = state;
    show(detail, async () => (cite || doc ? evidence(next) : null)).then(() => {
      detail.scrollTop = 0;
      if (getComputedStyle(detail).position !== "sticky" && (cite || doc)) detail.scrollIntoView();
    });
    if (searched !== address(asked)) {
      searched = address(asked);
      for (const input of form.querySelectorAll("input, select")) input.value = state[input.name] ?? input.dataset.default ?? "";
      if (FILTERS.some((name) => state[name])) form.querySelector("details").open = true;
      await show(hits, () => results(asked));
    }
    markOpen();
  }

  addEventListener("keydown", (event) => {
    if (event.key === "/" && form.isConnected && !event.target.matches("input")) {
      event.preventDefault();
      form.elements.q.select();
    }
  });
  return { node: el("div", form, el("div.panes", hits, detail)), update };
}

function searchForm(me, onSearch) {
  const field = ([name, label], type) => el("label", t(label), el("input", { name, type }));
  const modes = Object.entries(MODES).map(([value, label]) => el("option", { value }, t(label)));
  const submit = (event) => {
    event.preventDefault();
    onSearch(Object.fromEntries(new FormData(form)));
  };
  const form = el(
    "form.search",
    { role: "search", submit },
    el(
      "div.row",
      el("input.query", { name: "q", type: "search", required: true, autocomplete: "off", "aria-label": t("Query"), placeholder: t("A question, keywords or a code") }),
      me.operator && el("input.as", { name: "as", "aria-label": t("Search as"), placeholder: t("Search as: user:kim, group:hr") }),
      el("select", { name: "mode", "data-default": "hybrid", "aria-label": t("Mode"), change: () => form.elements.q.value && form.requestSubmit() }, modes),
      el("button.primary", t("Search")),
    ),
    el(
      "details",
      el("summary", t("Filters")),
      el("div.filters", Object.entries(LISTS).map((entry) => field(entry, "text")), Object.entries(DATES).map((entry) => field(entry, "date"))),
      el("p.quiet", t("Separate several values with commas.")),
    ),
  );
  return form;
}

async function results(state) {
  if (!state.q) return el("p.empty", t("Search, then open a hit to see where it stands in its document."));
  const body = { query: state.q, mode: state.mode };
  for (const name of Object.keys(LISTS)) body[name] = listed(state[name]);
  for (const name of Object.keys(DATES)) body[name] = state[name];
  const { hits, generation } = await json(state, ["search"], { body });
  return [
    el("p.summary", t("Hits: {}", hits.length), ` · ${generation} `, state.as && el("span.badge.warned", t("as {}", state.as))),
    hits.map((hit) => card(state, hit)),
    !hits.length && el("p.empty", t("Nothing that you may read matches.")),
  ];
}

function card(state, hit) {
  return el(
    "a.hit.card",
    { href: address({ ...state, cite: hit.citation.id }), "data-citation": hit.citation.id, lang: hit.language },
    el("div.row", el("h2", hit.title, headings(hit) && el("span", ` › ${headings(hit)}`)), el("span.quiet", hit.score.toFixed(2))),
    snippet(hit.text, state.q),
    el(
      "div.labels",
      el("span.path", hit.citation.label),
      hit.tags.map((tag) => el("span.badge", tag)),
      hit.stale_since && badge("A newer revision is in quarantine", "warned"),
      hit.copies.length > 0 && el("span.badge", { title: hit.copies.map((copy) => copy.path).join("\n") }, t("Copies: {}", hit.copies.length)),
    ),
  );
}
