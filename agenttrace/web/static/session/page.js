// The session page: totals and findings at the top, the steps on the left, and the selected step on the right.

import { useLayoutEffect } from "preact/hooks";
import { ContextGrowth } from "viewer/session/context-growth.js";
import { DetailPane } from "viewer/session/detail-pane.js";
import { Findings, SessionHeader } from "viewer/session/header.js";
import { findSelectedNode, getNodeQuery, hasProblem, useSession } from "viewer/session/model.js";
import { Tree } from "viewer/session/tree.js";
import { AsyncContent, EmptyState, Tabs } from "viewer/shared/components.js";
import { getSessionName } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { updateQuery } from "viewer/shared/router.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";

const VIEWS = { timeline: "Timeline", growth: "Context growth" };

export function SessionPage({ id, query }) {
  return html`
    <main class="session">
      <${AsyncContent} state=${useSession(id)}>
        ${(model) => html`
          <${SessionContent} model=${model} query=${query} />
        `}
      <//>
    </main>
  `;
}

const selectNode = (node) => node && updateQuery(getNodeQuery(node));

function SessionContent({ model, query }) {
  const selected = findSelectedNode(model, query);
  const view = query.view === "growth" ? "growth" : "timeline";
  const showView = (nextView) => updateQuery({ view: nextView === "timeline" ? null : nextView });
  const getProblemNodes = () => model.nodes.filter(hasProblem);
  useShortcuts({
    e: () => selectNode(getProblemNodes().find((node) => node.index > selected?.index) ?? getProblemNodes()[0]),
    E: () => selectNode(getProblemNodes().findLast((node) => node.index < selected?.index) ?? getProblemNodes().at(-1)),
    g: () => showView(view === "growth" ? "timeline" : "growth"),
  });
  const name = getSessionName(model.session);
  useLayoutEffect(() => {
    document.title = `${name} · AgentTrace`;
  }, [name]);

  const tabs = html`
    <${Tabs} label="View" options=${VIEWS} value=${view} onChange=${showView} />
  `;
  const View = view === "growth" ? ContextGrowth : Tree;
  return html`
    <${SessionHeader} session=${model.session} />
    <${Findings} model=${model} selected=${selected} />
    ${
      model.nodes.length
        ? html`
            <div class="panes">
              <section class="pane" aria-label="Steps"><${View} ...${{ model, selected, selectNode, tabs }} /></section>
              <section class="pane" aria-label="Selected step">
                <${DetailPane} model=${model} node=${selected} query=${query} />
              </section>
            </div>
          `
        : html`
            <${EmptyState} title="No steps"><p>${getEmptyMessage(model.session)}</p><//>
          `
    }
  `;
}

function getEmptyMessage(session) {
  if (session.kept !== "whole") return "The steps of this session are no longer stored.";
  return session.status === "running"
    ? "Waiting for the first call of this session."
    : "This session made no calls through AgentTrace.";
}
