// Calls to the admin API. The token lasts as long as the tab.

export const setToken = (token) => sessionStorage.setItem("token", token);

// Refusal is the service's answer, other than success. Any other error means that it gave none.
export class Refusal extends Error {
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1) + ".");
    this.status = status;
  }
}

// ProxyAnswer is an answer that is not the service's, which always has JSON, and an error in it if it is a refusal.
export class ProxyAnswer extends Error {
  constructor(status) {
    const advice = status >= 500
      ? "It cannot reach the service, or gave up waiting. Check that the replica is running, and that the proxy points to its admin port."
      : "If it wants you to sign in, reload the page. Otherwise have it pass on all of api/ to the admin port.";
    super(`A proxy answered in the service's place, with status ${status}. ${advice}`);
  }
}

// api sends a GET or, with a body, a POST.
export async function api(route, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${route}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(5000),
  });
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) throw new ProxyAnswer(response.status);
  const answer = await response.json();
  if (response.ok) return answer;
  const ours = typeof answer.error === "string" && response.status !== 502 && response.status !== 504;
  throw ours ? new Refusal(response.status, answer.error) : new ProxyAnswer(response.status);
}

// orRefusal turns a refusal into an answer, for a part of the page that can be missing while the rest works.
export function orRefusal(error) {
  if (error instanceof Refusal) return { refusal: error };
  throw error;
}
