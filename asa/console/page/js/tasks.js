// The box to ask in, and the list of tasks.

import { act, restrict } from "./act.js";
import { $, h, sync } from "./dom.js";
import { state, update, watch } from "./state.js";
import { ago, stateBadge, stepTone } from "./words.js";

let picked = null;

export function startTasks() {
  for (const control of $("ask").elements) restrict(control, "propose");
  $("ask").onsubmit = ask;
  watch(drawNodes);
  watch(() => sync($("tasks"), state.domain.task.map((task) => (
    { ...task, key: task["task-id"], current: task["task-id"] === state.pickedTask?.["task-id"] }
  )), drawTask));
}

async function ask(event) {
  event.preventDefault();
  const box = $("ask-text");
  const [text, node] = [box.value.trim(), $("ask-node").value];
  if (!text || box.readOnly) return;
  box.readOnly = true;
  const out = await act("submit", { intent: { mode: "natural-language", "natural-language": { text } } }, { node });
  box.readOnly = false;
  if (!out) return;
  box.value = "";
  update({ pickedTask: { "task-id": out["task-id"], node, title: text, state: out.state } });
}

// The agent that is asked follows the node that is picked on the map.
function drawNodes() {
  const first = !$("ask-node").value;
  sync($("ask-node"), state.domain.node.map((n) => ({ key: n.name })), ({ key }) => h("option", { value: key }, `on ${key}`));
  if (first || picked !== state.pickedNode) $("ask-node").value = state.pickedNode ?? state.session.node;
  picked = state.pickedNode;
}

function drawTask(task) {
  const steps = task.step ?? [];
  const done = `${steps.filter((s) => s.status === "completed").length} of ${steps.length} steps done`;
  return h("li", h("button.row", { "aria-current": task.current, onclick: () => update({ pickedTask: task }) },
    stateBadge(task),
    h("span", task.title),
    h("span.progress", steps.length ? { role: "img", "aria-label": done, title: done } : {}, steps.map((s) => h(`i.${stepTone(s.status)}`))),
    h("span.muted", task.node),
    ago(task["updated-at"])));
}
