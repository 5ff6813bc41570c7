// A plan as the gates see it, and the decision on it.

import { act, button, notify, restrict } from "./act.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { count, diff, some } from "./words.js";

// A plan can open under the pointer when the one above it goes. It cannot be decided on for this long.
const SETTLE = 800;

export function drawPlan(card, timeline) {
  const inside = h("div.inside", h("p.muted", "Reading the plan…"));
  const load = async () => {
    try {
      const plan = await call("plan", card.confirmation["confirmation-id"], { node: card.node });
      inside.replaceChildren(reasons(card.summary ?? ""), steps(plan.context), facts(card, plan), decision(card, plan, timeline));
    } catch (error) {
      inside.replaceChildren(h("p.problem", `Cannot read the plan: ${error.message}`), h("div.actions", button("Try again", load)));
    }
  };
  load();
  return inside;
}

// The agent's conclusion is its first line, and its evidence the rest.
function reasons(summary) {
  const [conclusion, ...evidence] = summary.trim().split("\n");
  return evidence.length ? h("details.muted", h("summary", conclusion), h("p.prose", evidence.join("\n"))) : h("p.muted", conclusion);
}

function steps(review) {
  return h("ol.steps", (review.step ?? []).map((step) => h("li.step",
    h("p", h("b", step.node), " ", h("span.muted", step.why ?? `${step.tool} ${step.op}`), warnings(step).map((text) => h("b.problem", ` · ${text}`))),
    step.change ? diff(step.change) : h("p.muted", "Already in effect"))));
}

function warnings({ impact = {}, "cuts-off": cutsOff }) {
  return [
    cutsOff && "cuts a node off",
    impact.irreversible && "cannot be undone",
    impact.downed && `takes ${some(impact.downed)} down`,
    impact.stranded && `leaves no route to ${some(impact.stranded)}`,
  ].filter(Boolean);
}

function facts(card, { context: { verdict, task, plan }, fingerprint, "tendril-a2u:escalation": escalation }) {
  const blast = verdict["blast-radius"] ?? {};
  const need = verdict.need ?? {};
  const list = (...parts) => parts.filter(Boolean).join(", ");
  return h("dl.facts", Object.entries({
    "Asked": `“${card.title}” by ${task.requester.name}`,
    "Agent": list(task.agent.name, plan.confidence && `${Math.round(plan.confidence * 100)}% confident`),
    "Calls for help": escalation && `${escalation.kind}: ${escalation.reason}`,
    "Blast radius": list(
      count(blast.devices ?? task.node.length, "device"), count(blast.links ?? 0, "link"),
      blast.service && `services ${some(blast.service)}`, blast.customer && `customers ${some(blast.customer)}`,
      blast.traffic && `${(blast.traffic / 1e6).toFixed(1)} Mbit/s`),
    "Rule": [h("code", verdict.rule), verdict.reason && ` ${verdict.reason}`],
    "Needs": list(
      count(need.approvals ?? 1, "approval"), need["not-requester"] && "not the requester’s", need.override && "overrides policy",
      need.chain && `from ${some(need.chain.map((stage) => stage.approver))}`, need.duty && `then sign-off to ${some(need.duty)}`),
    "Fingerprint": h("code", fingerprint),
  }).filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

function decision(card, plan, timeline) {
  // The digest makes this a decision on exactly the plan that is shown.
  const resolve = async (action, more) => {
    const input = { "confirmation-id": plan["confirmation-id"], action, "tendril-a2u:plan-digest": plan["tendril-a2u:plan-digest"], ...more };
    const out = await act("resolve", input, { node: card.node });
    if (out) notify(`The plan is ${out.status}${out["task-state"] === "AWAITING_CONFIRMATION" ? ", and waits for another decision" : ""}.`, "good");
  };
  const offer = (action, label, style, run = () => resolve(action)) => {
    if (!plan["allowed-actions"].includes(action)) return null;
    const offered = restrict(button(label, run, { style }), "approve");
    offered.ariaDisabled = "true";
    setTimeout(() => (offered.ariaDisabled = "false"), SETTLE);
    return offered;
  };
  const choices = h("div.actions",
    offer("approve", "Approve", "primary"),
    offer("modify-and-approve", "Edit", "", () => edit(plan, choices, resolve)),
    offer("reject", "Reject", "danger"),
    offer("escalate-to-human", "Escalate", ""),
    timeline);
  return choices;
}

function edit(plan, choices, resolve) {
  const text = h("textarea", { rows: 14, spellcheck: "false", "aria-label": "The plan’s steps, as JSON" });
  text.value = JSON.stringify(plan.context.step.map(({ id, node, tool, op, params }) => ({ id, node, tool, op, params })), null, 2);
  const problem = h("p.problem", { role: "alert" });
  const approve = () => {
    try {
      return resolve("modify-and-approve", { "modified-params": { step: JSON.parse(text.value) } });
    } catch (error) {
      problem.textContent = `This is not JSON: ${error.message}`;
    }
  };
  const cancel = () => {
    editor.replaceWith(choices);
    choices.children[1].focus();
  };
  const editor = h("form", text, problem,
    h("p.muted", "The gates review the new steps. If they reach further or risk more, you are asked again."),
    h("div.actions", button("Approve as edited", approve, { style: "primary" }), button("Cancel", cancel)));
  choices.replaceWith(editor);
  text.focus();
}
