// Calls to the server. The token goes in a header, never a cookie, so another site cannot use it.

/** @typedef {Record<string, string>} Terms */

export class NeedsToken extends Error {}

export const session = { readOnly: true };

/** @type {(token: string) => void} */
export const useToken = (token) => sessionStorage.setItem("token", token.trim());

/** @type {(method: string, path: string, terms: Terms) => Promise<any>} */
async function call(method, path, terms) {
  const token = sessionStorage.getItem("token") || "";
  const response = await fetch(`api/${path}?${new URLSearchParams(terms)}`, {
    method,
    headers: { Authorization: `Bearer ${token}` },
  });
  const answer = await response.json();
  if (response.status === 401) throw new NeedsToken(answer.error);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @type {(path: string, terms?: Terms) => Promise<any>} */
export const get = (path, terms = {}) => call("GET", path, terms);

/** @type {(path: string, terms: Terms) => Promise<any>} */
export const post = (path, terms) => call("POST", path, terms);

/** @type {(error: unknown) => string} */
export const explain = (error) =>
  error instanceof TypeError ? "txbox ui does not answer." : /** @type {Error} */ (error).message;
