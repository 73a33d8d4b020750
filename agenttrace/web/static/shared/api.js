// Client for the JSON API, and storage of the access token.

import { parseJson } from "viewer/shared/json.js";

const TOKEN_STORAGE_KEY = "agenttrace.token";
/** Dispatches `signout` when the token is removed. */
export const authEvents = new EventTarget();

export const hasToken = () => localStorage.getItem(TOKEN_STORAGE_KEY) !== null;

/** Sign in and store the token from the response. `credential` is not stored, because it may be a single-use ticket. */
export async function signIn(credential) {
  const { token } = await sendRequest("sign-in", { method: "POST" }, credential);
  localStorage.setItem(TOKEN_STORAGE_KEY, token);
}

export function signOut() {
  localStorage.removeItem(TOKEN_STORAGE_KEY);
  authEvents.dispatchEvent(new Event("signout"));
}

/** Return the parsed response to a GET of `path`. Sign out on 401. Errors have a `status` if the server responded. */
export async function fetchApi(path, signal) {
  try {
    return await sendRequest(path, { signal }, localStorage.getItem(TOKEN_STORAGE_KEY));
  } catch (error) {
    if (error.status === 401) signOut();
    throw error;
  }
}

async function sendRequest(path, options, token) {
  const request = new Request(`../api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
  let response, text;
  try {
    response = await fetch(request);
    text = await response.text();
  } catch {
    throw new Error("Cannot connect to AgentTrace. Check that it is still running.");
  }
  if (response.ok) return parseJson(text);
  const message = text.startsWith("{") ? parseJson(text).error.message : `AgentTrace returned HTTP ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
