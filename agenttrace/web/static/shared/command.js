// A copyable `agenttrace` command line. It includes the option that selects the store, unless that is the default.

import { CopyButton } from "viewer/shared/components.js";
import { fetchData, useLoader } from "viewer/shared/data-hooks.js";
import { html } from "viewer/shared/html.js";

let storeInfo;

async function loadStoreInfo() {
  return (storeInfo ??= await fetchData("store"));
}

export function CommandSnippet({ name, args }) {
  useLoader(loadStoreInfo, []);
  const text = ["agenttrace", name, storeInfo?.option, args].filter(Boolean).join(" ");
  return html`
    <div class="command">
      <code>${text}</code>
      <${CopyButton} getText=${() => text} />
    </div>
  `;
}
