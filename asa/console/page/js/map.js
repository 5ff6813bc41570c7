// The picture of the network.

import { $, legible, svg, sync } from "./dom.js";
import { fit, layout } from "./layout.js";
import { ended, openCard, state, update, waits, watch } from "./state.js";

const links = svg("g");
const nodes = svg("g");
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The marks inside a node, one unit across. Shape says what colour says.
const MARKS = {
  idle: "M-.28 0a.28.28 0 1 0 .56 0a.28.28 0 1 0-.56 0",
  busy: "M-.3-.45.5 0-.3.45z",
  held: "M-.38-.42h.26v.84h-.26zM.12-.42h.26v.84h-.26z",
  target: "M0-.52.52 0 0 .52-.52 0z",
  silent: "M-.3-.45.45.3.3.45-.45-.3zM.3-.45.45-.3-.3.45-.45.3z",
};

let shape = {};
let picture = {};

export function startMap() {
  $("map").append(links, nodes);
  new ResizeObserver(draw).observe($("canvas"));
  watch(draw);
}

// place works positions out only when the network or the window has changed.
function place() {
  const names = state.domain.node.map((n) => n.name);
  const edges = state.domain.link.map((l) => [names.indexOf(l.a), names.indexOf(l.b)]);
  const network = JSON.stringify([names, edges]);
  if (shape.network !== network) shape = { network, points: layout(names.length, edges) };
  const { clientWidth: width, clientHeight: height } = $("canvas");
  if (picture.shape === shape && picture.width === width && picture.height === height) return;

  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const { placed, gap } = fit(shape.points, width, height, (names.length > 40 ? 2 : 5) * rem);
  const radius = Math.min(1.7 * rem, Math.max(4, gap / 4.5));
  const font = Math.min(1.1 * rem, Math.max(0.68 * rem, gap / 4));
  const longest = Math.max(...names.map((name) => name.length));
  picture = { shape, width, height, radius, font, roomy: gap > 7 * rem, at: new Map(names.map((name, i) => [name, placed[i]])) };
  $("map").style.setProperty("--stroke", `${Math.max(1, radius / 10)}px`);
  $("map").classList.toggle("dense", names.length > 40);
  $("map").classList.toggle("meshed", edges.length > 3 * names.length);
  $("map").classList.toggle("crowded", gap < longest * font * 0.6);
}

/** conditions maps each node to what is going on there, the most pressing first. */
function conditions() {
  const { node, task, hold } = state.domain;
  const silent = new Set(node.filter((n) => n.problem).map((n) => n.name));
  const working = task.filter((t) => !waits(t) && !ended(t) && !silent.has(t.node));
  const binding = hold.filter((o) => !o.tenant || state.session.person.tenant); // one tenant's stop leaves the others' work running
  const holds = (n) => binding.some((o) => o.node.includes(n.name) && (o.all || [n.name, `agent@${n.name}`].includes(o.agent ?? o.touching)));
  const targets = new Set(task.filter(waits).flatMap((t) => t.touches ?? []));
  const busy = new Set(working.flatMap((t) => [t.node, ...(t.touches ?? [])]));
  return new Map(node.map((n) => [n.name, [
    n.problem && ["silent", "no answer"],
    holds(n) && ["held", "stopped"],
    targets.has(n.name) && ["target", "plan would act"],
    busy.has(n.name) && ["busy", "agent at work"],
  ].filter(Boolean)]));
}

function draw() {
  if (!state.domain.node.length) return;
  place();
  const { at, radius, font, roomy } = picture;
  sync(links, state.domain.link.map((l) => ({ ...l, key: `${l.a} ${l.b}`, from: at.get(l.a), to: at.get(l.b), radius })), drawLink);
  const going = conditions();
  const shown = (state.pickedTask ?? openCard())?.touches ?? [];
  const entry = at.has(state.pickedNode) ? state.pickedNode : state.domain.node[0].name; // the map is one tab stop
  sync(nodes, state.domain.node.map(({ name, supervisor }) => ({
    key: name, supervisor, radius, font, roomy, point: at.get(name), going: going.get(name),
    shown: shown.includes(name), picked: name === state.pickedNode, entry: name === entry,
  })), drawNode);
}

function drawLink({ a, b, up, down, from: [x1, y1], to: [x2, y2], radius }) {
  const condition = up ? (down ? "degraded" : "up") : down ? "down" : "unknown";
  const arm = Math.max(4, radius / 3);
  return svg("g",
    svg("title", `${a} – ${b}: ${condition}${down ? `, lost at ${down.join(", ")}` : ""}`),
    svg(`line.link.${condition}`, { x1, y1, x2, y2 }),
    condition === "down" && svg("path.cut", { d: `M${(x1 + x2) / 2 - arm} ${(y1 + y2) / 2 - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}` }));
}

function drawNode({ key: name, supervisor, radius: r, font, roomy, point, going, shown, picked, entry }) {
  const words = [supervisor && "supervisor", ...going.map(([, text]) => text)].filter(Boolean);
  const label = legible([name, ...words].join(", "));
  const pick = () => update({ pickedNode: picked ? null : name });
  const below = (roomy ? 1.5 * r : r) + font;
  return svg(["g.node", ...going.map(([kind]) => kind), shown ? "shown" : ""].join("."), {
    transform: `translate(${point})`, role: "button", tabindex: entry ? 0 : -1,
    "aria-label": label, "aria-pressed": picked, "data-name": name,
    onclick: pick, onkeydown: (event) => onKey(event, point, pick),
  },
  svg("title", label),
  svg("circle.halo", { r: Math.max(1.45 * r, r + 8) }),
  supervisor ? svg("rect.body", { x: -r, y: -r, width: 2 * r, height: 2 * r, rx: r / 3 }) : svg("circle.body", { r }),
  svg("path.mark", { d: MARKS[going[0]?.[0] ?? "idle"], transform: `scale(${r})` }),
  svg("text", { y: below, "font-size": font }, name),
  roomy && svg("text.role", { y: below + 1.1 * font, "font-size": 0.8 * font }, going[0]?.[1] ?? words[0]));
}

function onKey(event, [x, y], pick) {
  const arrow = ARROWS[event.key];
  if (!arrow && event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  if (!arrow) return pick();
  const cost = (element) => {
    const [toX, toY] = picture.at.get(element.dataset.name);
    const [along, across] = [(toX - x) * arrow[0] + (toY - y) * arrow[1], (toX - x) * arrow[1] + (toY - y) * arrow[0]];
    return along > 0 ? along + 3 * Math.abs(across) : Infinity;
  };
  [...nodes.children].filter((e) => cost(e) < Infinity).sort((p, q) => cost(p) - cost(q))[0]?.focus();
}
