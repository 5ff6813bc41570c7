// Doing something, and telling the person how it went.

import { call, Refusal } from "./api.js";
import { $, h } from "./dom.js";
import { may, state, update } from "./state.js";
import { count, some } from "./words.js";

/** notify shows a notice. Bad news stays until it is dismissed. */
export function notify(text, tone) {
  const notice = h(`div.${tone}`, h("p.prose", text), h("button.quiet", { onclick: () => notice.remove() }, "Dismiss"));
  $("notices").append(notice);
  if ($("notices").children.length > 4) $("notices").firstChild.remove();
  if (tone === "good") setTimeout(() => notice.remove(), 6000);
}

/** act is call for a change. If that fails it says so, and returns nothing. */
export async function act(name, input, options) {
  try {
    return await call(name, input, options);
  } catch (error) {
    const unknown = `No answer to “${name}”: it may or may not have taken effect. Check with the tendril command.`;
    notify(error instanceof Refusal ? error.message : unknown, "bad");
  }
}

/** order gives an order, and says on which nodes it took effect. */
async function order(command, input, done) {
  const report = await act(command, input, { seconds: 120 });
  update({ orders: state.orders + 1 });
  if (!report) return;
  const nodes = report.node ?? [];
  const missed = nodes.filter((n) => !n.applied);
  const remaining = new Set(nodes.flatMap((n) => n.status?.hold ?? []));
  if (!report.applied) notify(`Not applied everywhere. ${some(missed.map((n) => `${n.name}: ${n.reason}`))}`, "bad");
  else if (command === "resume" && remaining.size) notify(`Accepted, and still in force: ${some([...remaining])}.`, "wait");
  else notify(`${done}, confirmed by ${count(nodes.length, "node")}.`, "good");
}

/** restrict turns a control off for a person with none of the roles. */
export function restrict(control, ...roles) {
  if (!may(...roles)) {
    control.disabled = true;
    control.title = `This needs the role ${roles.join(" or ")}`;
  }
  return control;
}

/** button runs one thing at a time. With sure, the first press only asks that. */
export function button(label, run, { style = "", sure } = {}) {
  const element = h(`button.${style}`, { type: "button" }, label);
  element.onblur = () => (element.textContent = label);
  element.onclick = async (event) => {
    if (element.ariaDisabled === "true" || (sure && event.detail > 1)) return;
    if (sure && element.textContent !== sure) {
      element.textContent = sure;
      return element.focus();
    }
    element.ariaDisabled = "true";
    await run();
    element.ariaDisabled = "false";
    element.textContent = label;
  };
  return element;
}

/** orderButton is a button for an order. */
export function orderButton(label, command, input, done, options) {
  return restrict(button(label, () => order(command, input, done), options), "intervene");
}
