// For operators: what serves, its gates and lag, what waits for a person, and the releases.

import { json } from "./api.js";
import { badge, duration, el, number, table, time } from "./dom.js";
import { t } from "./words.js";

const MOST_ROWS = 500;
const SIGNS = { passed: "✓", warned: "!", failed: "✕" };
const TONES = { active: "current", candidate: "warned" };

export async function operations(state) {
  const [overview, releases] = await Promise.all([json(state, ["status"]), json(state, ["releases"])]);
  const { status } = overview;
  const waiting = [...status.blocked, ...status.held];
  const judged = status.candidate ?? status.generation;
  return [
    el("div.row", el("h1", state.collection), el("span.quiet", time(overview.as_of))),
    Object.values(overview.alerts).map((message) => el("p.notice.warned", message)),
    tiles(overview),
    waiting.length > 0 && section(t("Waiting for a person"), findings(waiting)),
    judged && section(t("Gates of {}", judged), table(["Gate", "Result", "Finding"], status.verdicts.map(gate))),
    section(t("Quarantine"), status.quarantined.length ? findings(status.quarantined) : el("p.quiet", t("Nothing is in quarantine."))),
    section(t("Releases"), releaseTable(releases)),
    section(t("Sources"), table(["Source", "Last change seen", "Excluded", "Problem"], Object.entries(status.sources).map(source))),
  ];
}

const section = (title, content) => el("section.card", el("h2", title), content);

function tiles({ status, released_at, backlog, backlog_age_seconds, freshness_target_seconds }) {
  const lag = status.verdicts.find((verdict) => verdict.gate === "freshness")?.metrics.total_lag_p95_seconds;
  const tile = (label, value, note) => el("div.card.tile", el("span.quiet", t(label)), el("strong", value), el("span.quiet", note));
  return el(
    "div.tiles",
    tile("Active release", status.generation ?? "–", released_at && time(released_at)),
    tile("Documents", number(status.documents), t("{} chunks", number(status.chunks))),
    tile("Lag at p95", lag === undefined ? "–" : duration(lag), t("target {}", duration(freshness_target_seconds))),
    tile("Unreleased changes", number(backlog), backlog > 0 && t("oldest {}", duration(backlog_age_seconds))),
    tile("Quarantined", number(status.quarantined.length), t("of {} at the sources", number(status.at_source))),
  );
}

function gate({ gate, status, summary, next_action, offenders }) {
  const faults = offenders.map(({ subject, problem }) => el("li", el("span.path", subject), ` ${problem}`));
  const more = faults.length > 0 && el("details", el("summary", t("Details")), el("ul", faults), el("p", next_action));
  return [gate, badge(status), [summary, more]];
}

function findings(all) {
  const row = ({ path, kind, reason, next_action }) => [el("span.path", path ?? kind), [reason, next_action && el("p.quiet", next_action)]];
  const rest = all.length > MOST_ROWS && el("p.quiet", t("{} more: `kp status --all` lists them.", number(all.length - MOST_ROWS)));
  return [table(["Subject", "Reason"], all.slice(0, MOST_ROWS).map(row)), rest];
}

function source([name, { last_change, excluded, problem }]) {
  const reasons = Object.entries(excluded).map(([reason, count]) => el("div", `${number(count)}: ${reason}`));
  return [name, last_change ? time(last_change) : "–", reasons.length ? reasons : "–", problem ?? "–"];
}

function releaseTable(releases) {
  const gates = (results) =>
    Object.entries(results).map(([name, status]) => el(`span.badge.${status}`, { title: t(status) }, `${SIGNS[status]} ${name}`));
  const row = (release) => [
    [el("code", release.generation), " ", badge(release.state, TONES[release.state])],
    t(release.kind),
    time(release.published_at ?? release.created_at),
    number(release.documents),
    gates(release.gates),
  ];
  return table(["Generation", "Kind", "Time", "Documents", "Gates"], releases.map(row));
}
