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

// Each press is a new order. Repeating an old one would do nothing if that had just been lifted.
async function stopAll() {
  const stop = { id: crypto.randomUUID().slice(0, 13) };
  update({ stop });
  stop.report = await act("pause", { all: true, "order-id": stop.id });
  stop.answered = Date.now();
  update({});
}

function banners() {
  const holds = [...state.domain.hold, ...ownStop()].filter((hold) => !hold["task-id"]);
  // Stops that have the same effect share a banner.
  const stops = new Map();
  for (const hold of holds.filter((hold) => hold.all)) {
    const key = `${hold.mode} ${hold.tenant}`;
    stops.set(key, { ...hold, key, node: new Set([...(stops.get(key)?.node ?? []), ...(hold.node ?? [])]) });
  }
  return [
    ...[...stops.values()].map(withAcknowledgements),
    ...holds.filter((hold) => !hold.all).map((hold) => ({ ...hold, key: `${hold.by}/${hold["order-id"]}`, node: [] })),
  ];
}

// ownStop stands in for this page's stop until the overview has it.
function ownStop() {
  const { stop, domain, session: { person } } = state;
  if (!stop) return [];
  stop.seen ||= domain.hold.some((hold) => hold["order-id"] === stop.id);
  if (stop.seen || (stop.answered && (!stop.report || Date.now() - stop.answered > LAG))) return [];
  const node = stop.report?.node?.filter((n) => n.applied).map((n) => n.name);
  return [{ "order-id": stop.id, all: true, mode: "paused", by: person.name, tenant: person.tenant, node }];
}

function withAcknowledgements(hold) {
  const { stop, domain } = state;
  const reported = hold["order-id"] === stop?.id ? stop.report?.node : [];
  const why = (n) => n.problem ?? reported?.find((r) => r.name === n.name)?.reason ?? "has not acknowledged";
  return {
    ...hold,
    node: domain.node.map((n) => n.name).filter((name) => hold.node.has(name)),
    missing: domain.node.filter((n) => !hold.node.has(n.name)).map((n) => [n.name, why(n)]),
  };
}

const scope = ({ tenant }) => (tenant ? ` for tenant ${tenant} only` : "");
const origin = ({ by, since, reason }) => `by ${by}${since ? ` at ${clock(since)}` : ""}${reason ? `: ${reason}` : ""}`;

function drawStop(hold) {
  const { node, missing, mode } = hold;
  const acks = h("div.acks", node.map((name) => badge(`✓ ${name}`, "good")));
  const headline = missing.length ? `Stop${scope(hold)} not confirmed by ${count(missing.length, "node")}` : `All agents are ${mode}${scope(hold)}`;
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
    h("p", h("strong", agent ? `Agent ${agent}` : `All that touches ${touching}`), ` is ${mode}${scope(hold)} ${origin(hold)}`),
    orderButton("Resume", "resume", { agent, touching }, "Resumed")));
}
