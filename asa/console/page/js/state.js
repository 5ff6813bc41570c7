// What the page knows, and what the person has picked.

export const state = {
  session: null,
  /** The latest overview, with every list present. */
  domain: { node: [], link: [], hold: [], task: [] },
  /** How far the node's clock is ahead of the browser's, in milliseconds. */
  skew: 0,
  pickedNode: null,
  pickedCard: null,
  /** The task whose timeline is open. */
  pickedTask: null,
  /** The latest stop of the whole domain from this page, and then its report. */
  stop: null,
  /** How many other orders this page has given. */
  orders: 0,
};

const views = [];

/** watch has draw called after each update. */
export const watch = (draw) => views.push(draw);

export function update(changes) {
  Object.assign(state, changes);
  for (const draw of views) draw();
}

export const now = () => Date.now() + state.skew;

/** may only decides which buttons to offer. The nodes decide what is allowed. */
export const may = (...roles) => roles.some((role) => state.session.person.role?.includes(role));

export const waits = (task) => task.state.startsWith("AWAITING_");
export const ended = (task) => ["COMPLETED", "FAILED", "ABORTED"].includes(task.state);

/** openCard is the waiting task that is shown in full. */
export function openCard() {
  const queue = state.domain.task.filter(waits);
  return queue.find((t) => t["task-id"] === state.pickedCard) ?? queue[0];
}
