// The plans and questions that wait for a person, on every node.

import { act, button, notify, restrict } from "./act.js";
import { $, h, setText, sync } from "./dom.js";
import { drawPlan } from "./plan.js";
import { openCard, state, update, waits, watch } from "./state.js";
import { ago, badge, left, riskTone, some } from "./words.js";

export function startQueue() {
  watch(() => {
    const { task, node, truncated } = state.domain;
    const open = openCard();
    const silent = node.filter((n) => n.problem).map((n) => n.name);
    setText($("queue-gaps"), silent.length ? `No news from ${some(silent, 3)}` : truncated ? "There is more than is shown" : "");
    // A card has only what stays the same while it waits, so that an edit in it is not lost.
    sync($("queue"), task.filter(waits).map((t) => ({
      key: t["task-id"], node: t.node, title: t.title, summary: t.summary, confirmation: t.confirmation,
      since: t.confirmation ? undefined : t["updated-at"], open: t === open,
    })), drawCard);
  });
}

function drawCard(card) {
  const { key, node, title, confirmation, since, open } = card;
  const tone = confirmation ? riskTone(confirmation.risk) : "busy";
  const timeline = h("button.quiet", {
    type: "button", onclick: () => update({ pickedTask: state.domain.task.find((t) => t["task-id"] === key) }),
  }, "Timeline");
  return h(`li.card.${tone}${open ? ".open" : ""}`,
    h("button", { "aria-expanded": open, onclick: () => update({ pickedCard: key }) },
      h("span.actions",
        badge(confirmation ? `${confirmation.risk} risk` : "question", tone),
        h("span.muted", `on ${node}`),
        confirmation ? left(confirmation["expires-at"]) : ago(since)),
      h("strong", confirmation?.summary ?? title)),
    open && (confirmation ? drawPlan(card, timeline) : drawQuestion(card, timeline)));
}

function drawQuestion({ key, node, summary }, timeline) {
  const answer = h("input", { "aria-label": "Your answer", placeholder: "Your answer", required: "", autocomplete: "off" });
  const send = async (event) => {
    event.preventDefault();
    if (await act("clarify", { "task-id": key, answer: answer.value }, { node })) notify("Answered.", "good");
  };
  const abort = async () => (await act("abort", { "task-id": key }, { node })) && notify("Aborted.", "good");
  return h("div.inside", h("p.prose", summary), h("form", { onsubmit: send }, answer, h("div.actions",
    restrict(h("button.primary", "Answer"), "propose", "intervene"),
    restrict(button("Abort", abort, { style: "danger" }), "propose", "approve", "intervene"),
    timeline)));
}
