// Hooks that load data once, or poll for it while the page is visible.

import { useLayoutEffect, useState } from "preact/hooks";
import { fetchApi } from "viewer/shared/api.js";
import { exportedSessionId, fetchFromExport } from "viewer/shared/export-data.js";

const MAX_POLL_DELAY_MS = 15000;

export const fetchData = exportedSessionId ? fetchFromExport : fetchApi;

/**
 * Call `load(signal, previousData)` whenever `dependencies` change, and then every `pollIntervalMs` if it is set. The
 * previous data is returned until new data arrives, to avoid flicker; `isStale` is true while that data belongs to
 * earlier `dependencies`.
 */
export function useLoader(load, dependencies, pollIntervalMs) {
  const key = JSON.stringify(dependencies);
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    const controller = new AbortController();
    let timer, previousData, hasFailed;
    async function loadAndReschedule() {
      const startTime = performance.now();
      if (!document.hidden || previousData === undefined) {
        try {
          const data = await load(controller.signal, previousData);
          if (!controller.signal.aborted && (data !== previousData || hasFailed)) setState({ key, data });
          [previousData, hasFailed] = [data, false];
        } catch (error) {
          // After a 4xx response, stop polling and clear the data, because the resource may have been deleted. After a
          // network or server error, keep the data and retry.
          const isClientError = error.status < 500;
          if (!controller.signal.aborted) setState({ key, data: isClientError ? undefined : previousData, error });
          if (isClientError) return;
          hasFailed = true;
        }
      }
      // Back off in proportion to the response time, so that polling cannot saturate the store.
      const delayMs = Math.min(Math.max(pollIntervalMs, 4 * (performance.now() - startTime)), MAX_POLL_DELAY_MS);
      if (pollIntervalMs && !exportedSessionId && !controller.signal.aborted)
        timer = setTimeout(loadAndReschedule, delayMs);
    }
    loadAndReschedule();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [key]);
  const isStale = state.key !== key;
  return { data: state.data, error: isStale ? undefined : state.error, isStale };
}

/** Load the API resource at `path`. A change of `revision` reloads it. */
export const useApiData = (path, { pollIntervalMs, revision } = {}) =>
  useLoader((signal) => fetchData(path, signal), [path, revision], pollIntervalMs);
