// One task: its result, its steps, what can be done to it, and its timeline.

import { orderButton } from "./act.js";
import { call } from "./api.js";
import { $, h, setText, sync } from "./dom.js";
import { ended, state, update, waits, watch } from "./state.js";
import { drawTimeline, readTimeline } from "./timeline.js";
import { badge, clock, stateBadge, stepTone } from "./words.js";

// Another node, or another person's undo, adds to the record without changing the task.
const rereadAfter = (task) => (ended(task) || waits(task) ? 10000 : 2000);
const version = (task) => `${task["updated-at"]} ${state.orders}`;

let shown = null;

export function startDetail() {
  $("close").onclick = () => update({ pickedTask: null });
  watch(draw);
}

function draw() {
  const id = state.pickedTask?.["task-id"];
  $("detail").hidden = !id;
  $("waiting").hidden = Boolean(id);
  if (id !== shown?.id) swap(id);
  if (!id) return;
  const before = state.pickedTask;
  const task = (state.pickedTask = state.domain.task.find((t) => t["task-id"] === id) ?? before);
  if (waits(task) && !waits(before)) return update({ pickedTask: null, pickedCard: id }); // it is the person's turn
  if (!shown.reading && (shown.version !== version(task) || Date.now() - shown.read > rereadAfter(task))) read(shown, task);
  const hold = state.domain.hold.find((o) => o["task-id"] === id);
  // Undo is offered unless a whole record shows that nothing is left to take back.
  const gaps = (shown.record?.node ?? []).filter((n) => n.problem).map((n) => `${n.name}: ${n.problem}`);
  const changed = Boolean(shown.record?.["standing-steps"] || gaps.length || shown.problems.length);
  sync($("detail-head"), [{ key: id, task, full: shown.full, undone: shown.record?.undone, changed, held: Boolean(hold) }], drawHead);
  drawTimeline(shown.record);
  const more = shown.record?.more && "There is more: see “tendril task show”";
  setText($("timeline-gaps"), [...shown.problems, ...gaps, more].filter(Boolean).join(" · "));
}

function swap(id) {
  const opener = shown?.opener;
  shown = id && { id, read: 0, problems: [], opener: document.activeElement };
  if (id) $("detail").focus();
  else (opener?.isConnected ? opener : $("ask-text")).focus();
}

// The record outlives its node, so either may be read without the other.
async function read(view, task) {
  Object.assign(view, { reading: true, version: version(task) });
  const [full, record] = await Promise.allSettled([call("task", view.id, { node: task.node, seconds: 5 }), readTimeline(view.id)]);
  const problems = [full, record].filter((r) => r.reason).map((r) => r.reason.message);
  Object.assign(view, { reading: false, read: Date.now(), full: full.value ?? view.full, record: record.value ?? view.record, problems });
  draw();
}

function drawHead({ key: id, task, full, undone, changed, held }) {
  const target = { "task-id": id };
  const summary = full?.result?.summary ?? task.summary;
  return h("div",
    h("strong", task.title),
    h("div.actions", stateBadge(task), undone && badge(`${changed ? "Partly undone" : "Undone"} by ${undone.actor} at ${clock(undone.time)}`, "held"),
      h("span.muted", `on ${task.node}`), h("code.muted", id)),
    summary && h("p.prose.result", summary),
    h("ol.actions", (full?.plan ?? []).map(drawStep)),
    h("div.actions",
      waits(task) && h("button.primary", { onclick: () => update({ pickedTask: null, pickedCard: id }) }, "Decide"),
      !ended(task) && (held ? orderButton("Resume", "resume", target, "Resumed") : orderButton("Pause", "pause", target, "Paused")),
      !ended(task) && orderButton("Kill", "kill", target, "Killed", { style: "danger", sure: "End it for good?" }),
      changed && orderButton("Undo", "undo", target, "Undone", { style: "danger", sure: "Take its changes back?" })));
}

function drawStep({ action, target = "", status, observation }) {
  const mark = { completed: "✓", failed: "✗", running: "▶" }[status] ?? "○";
  return h("li", { title: observation ?? status, "aria-label": `${action} ${target}: ${status}` }, badge(`${mark} ${action} ${target}`, stepTone(status)));
}
