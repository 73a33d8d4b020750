// Keyboard shortcut hooks, and the dialog that lists the shortcuts.

import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "viewer/shared/html.js";

const SHORTCUT_GROUPS = {
  Global: [
    [["j", "k"], "Next and previous row"],
    [["Esc"], "Back to the session list"],
    [["t"], "Light or dark"],
    [["?"], "Show keyboard shortcuts"],
  ],
  "Session list": [
    [["Enter"], "Open the session"],
    [["/"], "Search"],
  ],
  "Session page": [
    [["e", "E"], "Next and previous error or finding"],
    [["↑", "↓"], "Previous and next row"],
    [["←", "→"], "Fold and unfold"],
    [["Home", "End"], "First and last row"],
    [["1", "2", "3", "4"], "Overview, context, request, response"],
    [["+", "-"], "Zoom the timeline"],
    [["f", "0"], "Fit the selection, or everything"],
    [["g"], "Timeline or context growth"],
    [["c"], "Compare with another session"],
  ],
};

/** Register `handlers`, keyed by `KeyboardEvent.key`. Events in form fields and dialogs are ignored. */
export function useShortcuts(handlers) {
  const handlersRef = useRef();
  handlersRef.current = handlers;
  useLayoutEffect(() => {
    function handleKeyDown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(handlersRef.current, event.key)) return;
      if (event.target.closest("input, select, dialog")) return;
      // In a scrollable pane, these keys keep their default action of scrolling.
      if (/^(Arrow|Home|End)/.test(event.key) && event.target.closest("[data-scrollable]")) return;
      event.preventDefault();
      handlersRef.current[event.key]();
    }
    document.addEventListener("keydown", handleKeyDown);
    return () => document.removeEventListener("keydown", handleKeyDown);
  }, []);
}

/** Bind `j` and `k` to move the focus through the page's `a[data-row]` links. */
export function useRowNavigation() {
  function moveFocus(offset) {
    const rows = [...document.querySelectorAll("a[data-row]")];
    rows[Math.max(rows.indexOf(document.activeElement) + offset, 0)]?.focus();
  }
  useShortcuts({ j: () => moveFocus(1), k: () => moveFocus(-1) });
}

export const ShortcutsDialog = ({ dialogRef }) => html`
  <dialog
    ref=${dialogRef}
    class="shortcuts-dialog"
    aria-label="Keyboard shortcuts"
    onClick=${() => dialogRef.current.close()}
  >
    ${Object.entries(SHORTCUT_GROUPS).map(
      ([title, shortcuts]) => html`
        <h3>${title}</h3>
        <dl>
          ${shortcuts.map(
            ([keys, description]) => html`
              <dt>
                ${keys.map(
                  (key) => html`
                    <kbd>${key}</kbd>
                  `,
                )}
              </dt>
              <dd>${description}</dd>
            `,
          )}
        </dl>
      `,
    )}
  </dialog>
`;
