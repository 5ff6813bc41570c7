// The node that is picked on the map: its links and its agents.

import { orderButton } from "./act.js";
import { $, h, sync } from "./dom.js";
import { state, watch } from "./state.js";
import { some } from "./words.js";

export function startNode() {
  watch(() => sync($("node"), state.domain.node.filter((n) => n.name === state.pickedNode).map(withLinks), draw));
}

function withLinks(node) {
  const own = state.domain.link.filter((l) => l.a === node.name || l.b === node.name);
  const far = (l) => (l.a === node.name ? l.b : l.a);
  return { ...node, key: node.name, up: own.filter((l) => l.up).map(far), lost: own.filter((l) => !l.up).map(far) };
}

function draw({ name, supervisor, agent = [], fallback, problem, up, lost }) {
  const trouble = [problem, lost.length && `no working link to ${some(lost)}`, fallback && `supervisor lost, in ${fallback} mode`];
  return h("div.actions",
    h("p",
      h("strong", name), supervisor && " · supervisor", up.length > 0 && ` · linked to ${some(up)}`,
      trouble.filter(Boolean).map((text) => h("span.problem", ` · ${text}`))),
    agent.map((who) => orderButton(`Pause ${who}`, "pause", { agent: who }, `Paused ${who}`)));
}
