// Calls to the admin API. The token lasts as long as the tab.

export const setToken = (token) => sessionStorage.setItem("token", token);

// Refusal is an answer other than success. Any other error means that there was no answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1) + ".");
    this.status = status;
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
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

// orRefusal turns a refusal into an answer, for a part of the page that can be missing while the rest works.
export function orRefusal(error) {
  if (error instanceof Refusal) return { refusal: error };
  throw error;
}
