// Talks to the server, and keeps the page's state in the address, after the `#`, which is never sent.

import { t } from "./words.js";

export const credential = {
  get: () => sessionStorage.getItem("credential"),
  set: (value) => (value ? sessionStorage.setItem("credential", value) : sessionStorage.removeItem("credential")),
};

export async function request(path, { query = [], body } = {}) {
  const headers = credential.get() ? { Authorization: `Bearer ${credential.get()}` } : {};
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { headers, ...sent }).catch(() => {
    throw new Error(t("The server does not answer."));
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `${response.status} ${response.statusText}` }));
  throw Object.assign(new Error(t(problem.detail)), { status: response.status });
}

export const listed = (text) => (text ?? "").split(",").map((part) => part.trim()).filter(Boolean);

// A request about the state's collection, as the principals that an operator has chosen.
export function ask(state, parts, { query = [], body } = {}) {
  const path = ["v1", "collections", state.collection, ...parts].map(encodeURIComponent).join("/");
  return request(path, { query: [...query, ...listed(state.as).map((name) => ["as", name])], body });
}

export const json = async (...given) => (await ask(...given)).json();

export function readState() {
  const [, view, query] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "search" };
}

export function address({ view, ...state }) {
  return `#/${view}?${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
}

export function go(state) {
  if (location.hash === address(state)) dispatchEvent(new Event("hashchange"));
  else location.hash = address(state);
}
