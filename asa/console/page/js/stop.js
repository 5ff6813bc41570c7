// The stop of the whole domain, and the other orders in force.

import { act, orderButton, restrict } from "./act.js";
import { $, h, sync } from "./dom.js";
import { state, update, watch } from "./state.js";
import { badge, clock, count } from "./words.js";

// Up to this many acknowledgements are listed without being asked for.
const FEW = 30;
// The overview lags an order's report by this long at most.
const LAG = 3000;

export function startStop() {
  restrict($("stop"), "intervene").onclick = stopAll;
  watch(() => sync($("holds"), banners(), (item) => (item.all ? drawStop(item) : drawHold(item))));
}

async function stopAll() {
  // Pressing it again repeats the order, which reaches the nodes that missed it.
  const mine = state.domain.hold.find((hold) => hold.all && hold.mode === "paused" && hold.by === state.session.person.name);
  const stop = { id: mine?.["order-id"] ?? crypto.randomUUID().slice(0, 13) };
  update({ stop });
  stop.report = await act("pause", { all: true, "order-id": stop.id });
  stop.answered = Date.now();
  update({});
}

function banners() {
  const { stop, domain, session } = state;
  const holds = domain.hold.filter((hold) => !hold["task-id"]).sort((a, b) => Boolean(b.all) - Boolean(a.all));
  const pending = stop && (!stop.answered || (stop.report && Date.now() - stop.answered < LAG));
  if (pending && !stop.seen && !holds.some((hold) => hold["order-id"] === stop.id)) {
    const applied = stop.report?.node?.filter((n) => n.applied).map((n) => n.name);
    holds.unshift({ "order-id": stop.id, all: true, mode: "paused", by: session.person.name, node: applied });
  } else if (stop) {
    stop.seen = true;
  }
  return holds.map((hold) => {
    const obeying = new Set(hold.node);
    const reported = hold["order-id"] === stop?.id ? stop.report?.node : [];
    const why = (n) => n.problem ?? reported?.find((r) => r.name === n.name)?.reason ?? "has not acknowledged";
    const missing = hold.all ? domain.node.filter((n) => !obeying.has(n.name)).map((n) => [n.name, why(n)]) : [];
    return { ...hold, key: `${hold.by}/${hold["order-id"]}`, node: hold.all ? [...obeying] : [], missing };
  });
}

const origin = ({ by, since, reason }) => `by ${by}${since ? ` at ${clock(since)}` : ""}${reason ? `: ${reason}` : ""}`;

function drawStop(hold) {
  const { node, missing, mode } = hold;
  const acks = h("div.acks", node.map((name) => badge(`✓ ${name}`, "good")));
  const headline = missing.length ? `Stop not confirmed by ${count(missing.length, "node")}` : `All agents are ${mode}`;
  return h(`div.banner.${missing.length ? "bad" : "held"}`,
    h("div.actions",
      h("p", h("strong", headline), ` · ${node.length} of ${node.length + missing.length} acknowledge · ordered ${origin(hold)}`),
      mode !== "killed" && orderButton("Kill all tasks", "kill", { all: true }, "Killed", { style: "danger", sure: "End every task for good?" }),
      orderButton("Resume all", "resume", { all: true }, "Resumed", { sure: "Let agents act again?" })),
    missing.length > 0 && h("div.acks", missing.map(([name, why]) => h("span.badge.bad", { title: why }, `✗ ${name}`, missing.length <= 3 && `: ${why}`))),
    node.length > FEW ? h("details", h("summary", `The ${node.length} nodes that acknowledge`), acks) : acks);
}

function drawHold(hold) {
  const { agent, touching, mode } = hold;
  return h("div.banner.held", h("div.actions",
    h("p", h("strong", agent ? `Agent ${agent}` : `All that touches ${touching}`), ` is ${mode} ${origin(hold)}`),
    orderButton("Resume", "resume", { agent, touching }, "Resumed")));
}
