// Hash router. All navigation state is in the URL fragment: `#/sessions/<id>?step=3`.

import { useLayoutEffect, useState } from "preact/hooks";

// Browsers rate-limit `history.replaceState`, and key auto-repeat exceeds that limit.
const MIN_URL_UPDATE_INTERVAL_MS = 120;

const listeners = new Set();
let currentRoute = parseHash(location.hash);
let urlUpdateTimer;
let lastUrlUpdateTime = -Infinity;

function parseHash(hash) {
  const [path, search] = hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}

function applyHash(hash) {
  clearTimeout(urlUpdateTimer);
  currentRoute = parseHash(hash);
  for (const listener of listeners) listener(currentRoute);
}

addEventListener("hashchange", () => applyHash(location.hash));

/** Return `path` with `query` as its query string, omitting null, undefined and empty values. */
export function appendQuery(path, query = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return parameters.length ? `${path}?${new URLSearchParams(parameters)}` : path;
}

export const buildHref = (path, query) => `#/${appendQuery(path, query)}`;
export const buildSessionHref = (id, query) => buildHref(`sessions/${id}`, query);

/** Merge `changes` into the current route's query, without adding a browser history entry. */
export function updateQuery(changes) {
  const hash = buildHref(currentRoute.path, { ...currentRoute.query, ...changes });
  applyHash(hash);
  const hashBeforeUpdate = location.hash;
  function writeUrl() {
    // Skip the write if a link has changed the hash since; its `hashchange` event may still be pending.
    if (location.hash !== hashBeforeUpdate) return;
    history.replaceState(null, "", hash);
    lastUrlUpdateTime = performance.now();
  }
  if (performance.now() - lastUrlUpdateTime > MIN_URL_UPDATE_INTERVAL_MS) writeUrl();
  else urlUpdateTimer = setTimeout(writeUrl, MIN_URL_UPDATE_INTERVAL_MS);
}

/** Return the token from a `#token=` fragment, or null. Remove it from the address bar and the browser history. */
export function consumeUrlToken() {
  const match = location.hash.match(/^#token=(.*)/);
  if (!match) return null;
  history.replaceState(null, "", "#/sessions");
  applyHash(location.hash);
  return new URLSearchParams(match[0].slice(1)).get("token");
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => {
    listeners.add(setRoute);
    setRoute(currentRoute);
    return () => listeners.delete(setRoute);
  }, []);
  return route;
}
