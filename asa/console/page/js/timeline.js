// A task's record on every node, from thought to diff to outcome.

import { call } from "./api.js";
import { $, h, sync } from "./dom.js";
import { ended } from "./state.js";
import { clock, count, diff, some } from "./words.js";

const MAX_ENTRIES = 2000;

// The first prefix that fits an entry's kind gives its heading and tone.
const KINDS = [
  ["intent.", "Asked", "busy"],
  ["gate.read", "Looked", "plain"],
  ["agent.call", "Looked", "plain"],
  ["agent.", "Thought", "busy"],
  ["model.", "Thought", "busy"],
  ["gate.refused", "Refused", "bad"],
  ["gate.", "Gate", "plain"],
  ["confirmation.", "Decision", "wait"],
  ["object.", "Change", "good"],
  ["step.undone", "Undone", "held"],
  ["step.failed", "Step", "bad"],
  ["step.", "Step", "good"],
  ["run.failed", "Outcome", "bad"],
  ["run.", "Outcome", "good"],
  ["order.", "Order", "held"],
  ["delegation.", "Delegation", "busy"],
  ["task.", "Outcome", "plain"],
];

export async function readTimeline(id) {
  const entry = [];
  let page;
  do {
    page = await call("timeline", { "task-id": id, after: entry.at(-1)?.stamp });
    entry.push(...(page.entry ?? []));
  } while (page.more && page.entry && entry.length < MAX_ENTRIES);
  return { ...page, entry };
}

// Of a task's changes of state only the last says something that other entries do not.
const tells = ({ kind, text, body }) => text && (!kind.startsWith("task.") || (body?.state && ended(body)));

export function drawTimeline(record) {
  const items = [];
  for (const { node, seq, kind, time, text, body } of (record?.entry ?? []).filter(tells)) {
    const [, heading, tone] = KINDS.find(([prefix]) => kind.startsWith(prefix)) ?? [kind, kind, "plain"];
    const line = { node, text, change: kind === "object.changed" && body };
    if (heading === "Looked" && items.at(-1)?.heading === heading) items.at(-1).lines.push(line);
    else items.push({ key: `${node} ${seq}`, heading, tone, time, lines: [line] });
  }
  sync($("timeline"), items, drawItem);
}

function drawItem({ heading, tone, time, lines }) {
  const [{ text, change }] = lines;
  const nodes = some([...new Set(lines.map((line) => line.node))]);
  let body = change ? diff([change]) : h("p.prose", text);
  if (lines.length > 1) {
    body = h("details", h("summary", count(lines.length, "read")), lines.map((line) => h("p.muted", `${line.node}: ${line.text}`)));
  }
  return h(`li.${tone}`, h("p.when", h("b", heading), nodes, h("time", { datetime: time, title: time }, clock(time))), body);
}
