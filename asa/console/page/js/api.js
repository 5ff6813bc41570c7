// Calls to the node. Each is one operation, which the node signs in the person's name.

const KEY = "tendril-key";

/** A Refusal is an answer from a node. Any other error means that there was none. */
export class Refusal extends Error {
  constructor(body) {
    super(body["error-message"]);
    this.type = body["error-type"];
  }
}

/** call runs an operation on a node, or on the console's own. */
export async function call(name, input, { node = "", seconds = 30 } = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams({ node })}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "Tendril-Key": localStorage.getItem(KEY) ?? "" },
    body: JSON.stringify(input ?? {}),
    signal: AbortSignal.timeout(seconds * 1000),
  });
  const body = await response.json();
  if (!response.ok) throw new Refusal(body);
  return body;
}

/** signIn spends the link's token, if the address has one, and returns the session. */
export async function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("login");
  if (token) {
    history.replaceState(null, "", location.pathname);
    localStorage.setItem(KEY, await call("login", token));
  }
  return call("session");
}
