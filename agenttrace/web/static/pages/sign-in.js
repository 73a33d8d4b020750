// Renders the sign-in form until the user supplies the token, in the URL or in the form, and then renders its children.

import { useLayoutEffect, useState } from "preact/hooks";
import { authEvents, hasToken, signIn } from "viewer/shared/api.js";
import { EmptyState, Notice } from "viewer/shared/components.js";
import { html } from "viewer/shared/html.js";
import { consumeUrlToken } from "viewer/shared/router.js";

export function SignInBoundary({ children }) {
  const [state, setState] = useState({ isChecking: true });

  async function submitToken(token) {
    setState({ isChecking: true });
    try {
      await signIn(token);
      setState({ isSignedIn: true });
    } catch (error) {
      setState({
        errorMessage:
          error.status === 401 ? "Invalid token. It may be from a previous run of the server." : error.message,
      });
    }
  }

  useLayoutEffect(() => {
    function signInFromUrl() {
      const token = consumeUrlToken();
      if (token) submitToken(token);
      return token;
    }
    if (!signInFromUrl()) setState({ isSignedIn: hasToken() });
    addEventListener("hashchange", signInFromUrl);
    authEvents.addEventListener("signout", () => setState({}));
  }, []);

  function handleSubmit(event) {
    event.preventDefault();
    const input = event.target.elements.token.value.trim();
    submitToken(input.includes("#token=") ? new URLSearchParams(input.split("#")[1]).get("token") : input);
  }

  if (state.isChecking) return null;
  if (state.isSignedIn) return children;
  return html`
    <main class="page">
      <${EmptyState} title="Sign in to AgentTrace">
        <p>
          Open the link that${" "}
          <code>agenttrace ui</code>
          ${" "} or${" "}
          <code>agenttrace serve</code>
          ${" "} printed, or paste it here.
        </p>
        <form class="toolbar" onSubmit=${handleSubmit}>
          <input
            name="token"
            type="password"
            autocomplete="off"
            aria-label="Link or token"
            placeholder="Link or token"
            required
            autofocus
          />
          <button class="button primary">Sign in</button>
        </form>
        ${
          state.errorMessage &&
          html`
            <${Notice} tone="danger">${state.errorMessage}<//>
          `
        }
      <//>
    </main>
  `;
}
