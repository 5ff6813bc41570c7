// Signs in, and keeps the page up to date or says that it is not.

import { act } from "./act.js";
import { call, Refusal, signIn } from "./api.js";
import { startDetail } from "./detail.js";
import { $, setText } from "./dom.js";
import { startHeader } from "./header.js";
import { startMap } from "./map.js";
import { startNode } from "./node.js";
import { startQueue } from "./queue.js";
import { now, state, update } from "./state.js";
import { startStop } from "./stop.js";
import { startTasks } from "./tasks.js";
import { clock, span, tick } from "./words.js";

// Asking again and again holds no connection open. A browser has only six for
// all its tabs, and a stop must always find one free.
const POLL = 700;
const STALE = 4000;
const LAST_CALL = 15 * 60 * 1000;
const NAMES = new Intl.Collator("en", { numeric: true });

let heard = null;
let failure = null;

async function poll() {
  try {
    const overview = await call("overview", { live: true }, { seconds: 10 });
    overview.node?.sort((a, b) => NAMES.compare(a.name, b.name));
    [heard, failure] = [Date.now(), null];
    update({ domain: { node: [], link: [], hold: [], task: [], ...overview }, skew: Date.parse(overview.time) - heard });
  } catch (error) {
    if (error.type === "unauthorized") return signOut(error.message);
    failure = error;
  }
  if (now() > Date.parse(state.session.expires)) return signOut("Your session has ended.");
  showConnection();
  setTimeout(poll, POLL);
}

function showConnection() {
  const { node } = state.session;
  const lost = Boolean(failure || (heard && Date.now() - heard > STALE));
  document.body.classList.toggle("lost", lost);
  $("lost").hidden = !lost;
  $("pulse").className = `badge ${lost ? "bad" : heard ? "good" : "plain"}`;
  $("pulse").title = heard ? `Last answer ${span(Date.now() - heard)} ago` : "";
  setText($("pulse"), lost ? "Not live" : heard ? `Live from ${node}` : "Asking every node…");
  const why = failure instanceof Refusal ? `${node} refuses: ${failure.message}.` : `No connection to ${node}.`;
  const since = heard ? ` This is how things stood at ${clock(heard)}.` : "";
  setText($("lost"), `${why}${since} Agents may still be working: to stop them, run “tendril pause --all” on any node.`);
}

// A page on a wall must not go blank unannounced.
function showEnding() {
  const { expires } = state.session;
  $("ending").hidden = Date.parse(expires) - now() > LAST_CALL;
  setText($("ending"), `This session ends at ${clock(expires)}. For a new link, run “tendril console”.`);
}

function signOut(why) {
  $("app").hidden = true;
  $("signed-out").hidden = false;
  document.title = "Signed out · Tendril";
  setText($("signed-out-why"), why);
}

function onKey(event) {
  if (event.key === "Escape") return update({ pickedTask: null, pickedNode: state.pickedTask ? state.pickedNode : null });
  const target = { "/": "ask-text", "!": "stop" }[event.key];
  // In an empty box "!" still leads to the stop, or "!" and Enter would be sent to an agent in its place.
  const typing = event.target.matches("input, textarea") && (event.target.value !== "" || event.key === "/");
  if (target && !typing) {
    event.preventDefault();
    $(target).focus();
  }
}

addEventListener("hashchange", () => location.reload()); // a new link, pasted into this tab
try {
  state.session = await signIn();
} catch (error) {
  signOut(error instanceof Refusal ? error.message : "The node does not answer.");
}
if (state.session) {
  $("app").hidden = false;
  for (const start of [startHeader, startStop, startMap, startNode, startTasks, startQueue, startDetail]) start();
  $("logout").onclick = async () => (await act("logout")) && signOut("You have signed out.");
  addEventListener("keydown", onKey);
  setInterval(() => (tick(), showConnection(), showEnding()), 1000);
  showConnection();
  showEnding();
  poll();
}
