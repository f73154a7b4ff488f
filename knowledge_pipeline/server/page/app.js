// The frame of the page: signing in, the header, and choosing the view.

import { address, credential, go, readState, request } from "./api.js";
import { el, failure, fill, show } from "./dom.js";
import { operations } from "./operations.js";
import { reference } from "./reference.js";
import { searchView } from "./search.js";
import { language, switchLanguage, t } from "./words.js";

const header = document.querySelector("header");
const main = document.querySelector("main");
let me, search, refusal;

async function start() {
  me = search = refusal = null;
  try {
    me = await (await request("v1/me")).json();
  } catch (error) {
    if (credential.get() || error.status !== 401) refusal = error;
    if (error.status === 401) credential.set(null);
  }
  render();
}

function render() {
  const state = readState();
  if (!me?.collections.includes(state.collection)) state.collection = me?.collections[0];
  if (!me?.operator) delete state.as;
  fill(header, frame(state));
  const panel = el("div.narrow");
  if (state.view === "api") show(panel, reference);
  else if (!me) fill(panel, signIn());
  else if (!state.collection) fill(panel, el("p.empty", t("Your tenant has no collection here.")));
  else if (state.view === "operations") show(panel, () => operations({ collection: state.collection }));
  else {
    search ??= searchView(me);
    if (!search.node.isConnected) fill(main, search.node).querySelector(".query").focus();
    return search.update(state);
  }
  fill(main, panel);
}

function frame(state) {
  const { collection } = state;
  const views = [["search", "Search"], me?.operator && ["operations", "Operations"], ["api", "API"]].filter(Boolean);
  const link = ([view, label]) =>
    el("a", { href: address({ view, collection }), "aria-current": view === state.view && "page" }, t(label));
  const choose = (event) => go({ view: state.view, collection: event.target.value });
  const options = me?.collections.map((name) => el("option", { selected: name === collection }, name)) ?? [];
  return [
    el("span.brand", el("img", { src: "page/icon.svg", alt: "" }), "knowledge-pipeline"),
    el("nav", views.map(link)),
    options.length > 1 ? el("select", { "aria-label": t("Collection"), change: choose }, options) : el("span.quiet", collection),
    me?.authenticated && el("span.badge", { title: me.principals.join(", ") }, me.name),
    me?.authenticated && el("button.plain", { click: () => enter(null) }, t("Sign out")),
    el("button.plain", { click: switchLanguage }, language === "ko" ? "English" : "한국어"),
  ];
}

function enter(value) {
  credential.set(value);
  return start();
}

function signIn() {
  const key = el("input", { type: "password", required: true, autofocus: true, autocomplete: "off", pattern: "[ -~]+" });
  const submit = (event) => {
    event.preventDefault();
    enter(key.value.trim());
  };
  return el(
    "form.card.sign-in",
    { submit },
    el("h1", t("Sign in")),
    el("label", t("API key or token"), key),
    refusal && failure(refusal),
    el("button.primary", t("Sign in")),
    el("p.quiet", t("It is kept until you close this tab.")),
  );
}

document.documentElement.lang = language;
addEventListener("hashchange", render);
start();
