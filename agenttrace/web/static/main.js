// Entry point: renders the application header and the page that the current route selects.

import { render } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { AuditPage } from "viewer/pages/audit.js";
import { ComparePage } from "viewer/pages/compare.js";
import { CostsPage } from "viewer/pages/costs.js";
import { SessionsPage } from "viewer/pages/sessions.js";
import { SignInBoundary } from "viewer/pages/sign-in.js";
import { SessionPage } from "viewer/session/page.js";
import { signOut } from "viewer/shared/api.js";
import { Notice } from "viewer/shared/components.js";
import { exportedSessionId } from "viewer/shared/export-data.js";
import { html } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { buildHref, useRoute } from "viewer/shared/router.js";
import { ShortcutsDialog, useShortcuts } from "viewer/shared/shortcuts.js";

const PAGES = [
  { path: "sessions", title: "Sessions", Page: SessionsPage },
  { path: "compare", title: "Compare", Page: ComparePage },
  { path: "costs", title: "Costs", Page: CostsPage },
  { path: "audit", title: "Audit log", Page: AuditPage },
];
const THEME_STORAGE_KEY = "agenttrace.theme";
const root = document.documentElement;

function toggleTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  if (!exportedSessionId) localStorage.setItem(THEME_STORAGE_KEY, root.dataset.theme);
}

const IconButton = ({ icon, label, onClick }) => html`
  <button class="button ghost" title=${label} aria-label=${label} onClick=${onClick}><${Icon} name=${icon} /></button>
`;

function App() {
  const { path, query } = useRoute();
  const [pagePath, resourceId] = path.split("/");
  const page = PAGES.find((page) => page.path === pagePath) ?? PAGES[0];
  const sessionId = exportedSessionId ?? (pagePath === "sessions" && resourceId);
  const dialogRef = useRef();
  const showShortcuts = () => dialogRef.current.showModal();
  const goToSessionList = () => (location.hash = buildHref("sessions"));
  useShortcuts({
    t: toggleTheme,
    "?": showShortcuts,
    ...(!exportedSessionId && path !== "sessions" && { Escape: goToSessionList }),
  });
  useLayoutEffect(() => {
    if (!sessionId) document.title = `${page.title} · AgentTrace`;
  }, [path]);
  const links = PAGES.map(
    (navPage) => html`
      <a href=${buildHref(navPage.path)} aria-current=${navPage === page ? "page" : null}>${navPage.title}</a>
    `,
  );
  return html`
    <header class="app-header">
      <span class="brand">
        <img src=${document.querySelector("link[rel=icon]").href} alt="" />
        <span>AgentTrace</span>
      </span>
      <nav>
        ${
          exportedSessionId
            ? html`
                <span class="text-muted">Exported session</span>
              `
            : links
        }
      </nav>
      <${IconButton} icon="keyboard" label="Keyboard shortcuts (?)" onClick=${showShortcuts} />
      <${IconButton} icon="theme" label="Light or dark (t)" onClick=${toggleTheme} />
      ${
        !exportedSessionId &&
        html`
          <${IconButton} icon="signOut" label="Sign out" onClick=${signOut} />
        `
      }
    </header>
    <${ErrorBoundary} key=${path}>
      ${
        sessionId
          ? html`
              <${SessionPage} id=${sessionId} query=${query} />
            `
          : html`
              <${page.Page} query=${query} />
            `
      }
    <//>
    <${ShortcutsDialog} dialogRef=${dialogRef} />
  `;
}

function ErrorBoundary({ children }) {
  const [error] = useErrorBoundary(console.error);
  return error
    ? html`
        <main class="page"><${Notice} tone="danger">Failed to render this page: ${error.message}<//></main>
      `
    : children;
}

if (!exportedSessionId) root.dataset.theme = localStorage.getItem(THEME_STORAGE_KEY) ?? "";
render(
  exportedSessionId
    ? html`
        <${App} />
      `
    : html`
        <${SignInBoundary}><${App} /><//>
      `,
  document.getElementById("app"),
);
