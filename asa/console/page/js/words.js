// How states, times and changes are put.

import { h, setText } from "./dom.js";
import { now } from "./state.js";

const STATES = {
  PENDING: ["Queued", "plain"],
  ANALYZING: ["Analysing", "busy"],
  PLANNING: ["Planning", "busy"],
  EXECUTING: ["Executing", "busy"],
  AWAITING_CONFIRMATION: ["Needs approval", "wait"],
  AWAITING_CLARIFICATION: ["Needs an answer", "wait"],
  COMPLETED: ["Completed", "good"],
  FAILED: ["Failed", "bad"],
  ABORTED: ["Aborted", "plain"],
};
const MODES = { paused: "Paused", isolated: "Isolated", killed: "Killed" };
const STEPS = { running: "busy", completed: "good", failed: "bad" };

export const badge = (text, tone) => h(`span.badge.${tone}`, text);
export const stepTone = (status) => STEPS[status] ?? "plain";
export const riskTone = (risk) => ({ low: "good", medium: "wait" })[risk] ?? "bad";
export const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

export function stateBadge(task) {
  if (MODES[task.mode]) return badge(MODES[task.mode], "held");
  return badge(...(STATES[task.state] ?? [task.state, "plain"]));
}

export function some(names, most = 6) {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** diff shows what changes of the gate take away and add. */
export function diff(changes) {
  return h("pre.diff", changes.map(({ before, after }) => [
    before && h("span.bad", `- ${before.text}`),
    after && h("span.good", `+ ${after.text}`),
  ]));
}

export function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} d`;
}

/** ago and left are times that tick keeps up to date. */
export const ago = (time) => refresh(h("time.ago", { datetime: time, title: new Date(time).toLocaleString() }));
export const left = (time) => refresh(h("time.left", { datetime: time }));
export const tick = () => document.querySelectorAll("time.ago, time.left").forEach(refresh);

function refresh(element) {
  const ahead = Date.parse(element.dateTime) - now();
  const seconds = Math.floor(ahead / 1000);
  if (element.classList.contains("ago")) setText(element, `${span(-ahead)} ago`);
  else if (seconds < 0) setText(element, "expired");
  else if (seconds >= 3600) setText(element, `${span(ahead)} left`);
  else setText(element, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`);
  element.classList.toggle("soon", element.classList.contains("left") && seconds < 60);
  return element;
}
