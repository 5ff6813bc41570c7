// Who is signed in, the domain's figures, and the theme.

import { $, h, setText, sync } from "./dom.js";
import { ended, state, waits, watch } from "./state.js";
import { clock } from "./words.js";

const THEME = "tendril-theme";

export function startHeader() {
  const { person, domain, expires } = state.session;
  setText($("domain"), domain);
  setText($("person"), person.tenant ? `${person.name} (${person.tenant})` : person.name);
  $("person").title = `Roles: ${person.role.join(", ")}. The session ends at ${clock(expires)}.`;

  const system = matchMedia("(prefers-color-scheme: dark)");
  const dark = () => (localStorage.getItem(THEME) ?? (system.matches ? "dark" : "light")) === "dark";
  const paint = () => {
    document.documentElement.dataset.theme = dark() ? "dark" : "light";
    setText($("theme"), dark() ? "Light" : "Dark");
  };
  $("theme").onclick = () => {
    localStorage.setItem(THEME, dark() ? "light" : "dark");
    paint();
  };
  system.onchange = paint;
  paint();
  watch(drawFigures);
}

function drawFigures() {
  const { node, link, task } = state.domain;
  const share = (key, good, all) => ({ key, value: `${good.length} / ${all.length}`, tone: good.length < all.length ? "bad" : "" });
  const waiting = task.filter(waits).length;
  const working = task.filter((t) => !waits(t) && !ended(t)).length;
  sync($("figures"), [
    share("Nodes answer", node.filter((n) => !n.problem), node),
    share("Links up", link.filter((l) => l.up), link),
    { key: "Under way", value: String(working), tone: working ? "busy" : "" },
    { key: "Waiting", value: String(waiting), tone: waiting ? "wait" : "" },
  ], ({ key, value, tone }) => h(`div.${tone}`, h("dt", key), h("dd", value)));
  if (!$("app").hidden) document.title = `${waiting ? `(${waiting}) ` : ""}Tendril · ${state.session.domain}`;
}
