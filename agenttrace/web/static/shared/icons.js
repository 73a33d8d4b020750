// SVG line icons on a 16 × 16 grid.

import { html } from "viewer/shared/html.js";

const CIRCLE_PATH = "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0";
const PATHS = {
  model: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  trace: "M3.5 5.5h9a1 1 0 0 1 1 1v5.5a1 1 0 0 1-1 1h-9a1 1 0 0 1-1-1V6.5a1 1 0 0 1 1-1M8 5.5v-3M6 8.7v1M10 8.7v1",
  finding: "M8 2.3l6.2 11H1.8zM8 6.5v3M8 11.4v.1",
  error: `${CIRCLE_PATH}M8 5v3.5M8 10.9v.1`,
  check: "M3.5 8.5l3 3 6-7",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M6 6h7v7.5H6zM10 3.5v-1H3V10h.5",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3L14 14",
  compare: "M2.5 3h11v10h-11zM8 3v10",
  retry: "M13 8a5 5 0 1 1-1.6-3.7M12 1.8v3H9",
  theme: `${CIRCLE_PATH}M8 2v12M8 5h4.8M8 8h6M8 11h4.8`,
  keyboard: "M1.5 4h13v8h-13zM5 9.5h6M4 6.5h.1M6.7 6.5h.1M9.3 6.5h.1M12 6.5h.1",
  signOut: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5L14 8l-2.5 2.5",
};

export const Icon = ({ name }) => html`
  <svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name]} /></svg>
`;
