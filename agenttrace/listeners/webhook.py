"""Posts findings and limit events as JSON, on a dedicated thread. The URL is a secret and is never logged."""

import html
import logging
import threading
import time
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from queue import Full, Queue
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallSource, EventType
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import escape_control_characters, format_count
from agenttrace.utils.urls import build_basic_auth_header, strip_userinfo

logger = logging.getLogger(__name__)

MAX_QUEUED_ALERTS = 1000
RETRY_DELAYS_SECONDS = (1, 5)
CLOSE_TIMEOUT_SECONDS = 2
_REQUEST_TIMEOUT_SECONDS = 10


class _NoRedirectHandler(urllib.request.HTTPRedirectHandler):
    """Treats a redirect as an error. urllib would follow it with a GET, which silently drops the alert."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class WebhookListener(Listener):
    def __init__(self, url: str) -> None:
        url_parts = urlsplit(url)
        self._url = strip_userinfo(url_parts).geturl()
        self._headers = {"content-type": "application/json", "user-agent": "agenttrace"}
        if authorization := build_basic_auth_header(url_parts):
            self._headers["authorization"] = authorization
        self._queue: Queue[bytes | None] = Queue(MAX_QUEUED_ALERTS)
        """Request bodies. A None item stops the thread."""
        # Each counter is written by only one thread, so no lock is needed.
        self._alert_count = 0
        self._delivered_count = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="agenttrace-webhook", daemon=True)
        self._thread.start()

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        # A replay must not use the network, and its findings were sent when they were recorded.
        if call.source == CallSource.REPLAY:
            return
        for event in events:
            if event.type in (EventType.FINDING, EventType.LIMIT):
                self._alert_count += 1
                with suppress(Full):
                    self._queue.put_nowait(jsonio.dumps(_build_alert(call, event)))

    def on_close(self, summary: RunSummary) -> None:
        deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS
        self._stop_event.set()
        with suppress(Full):
            self._queue.put(None, timeout=CLOSE_TIMEOUT_SECONDS)
        self._thread.join(max(deadline - time.monotonic(), 0))
        if undelivered_count := self._alert_count - self._delivered_count:
            message = "%s did not reach the webhook. `agenttrace traces` lists the findings."
            logger.warning(message, format_count(undelivered_count, "alert"))

    def _run(self) -> None:
        opener = urllib.request.build_opener(_NoRedirectHandler)
        is_failing = False
        while body := self._queue.get():
            failure = self._post_alert(opener, body)
            if not failure:
                self._delivered_count += 1
            elif not is_failing:
                logger.warning("The webhook failed (%s). Check alerts.webhook. Traffic is not affected.", failure)
            is_failing = bool(failure)

    def _post_alert(self, opener: urllib.request.OpenerDirector, body: bytes) -> str | None:
        """Post `body`, with retries. Return None on success, else a description of the failure without the URL."""
        for retry_delay_seconds in (*RETRY_DELAYS_SECONDS, None):
            try:
                request = urllib.request.Request(self._url, body, self._headers)
                opener.open(request, timeout=_REQUEST_TIMEOUT_SECONDS).close()
                return None
            except HTTPError as error:
                error.close()
                failure = f"HTTP {error.code}"
                if error.code < 500 and error.code != 429:
                    break
            except (OSError, HTTPException, ValueError) as error:
                cause = getattr(error, "reason", None)
                failure = type(cause if isinstance(cause, Exception) else error).__name__
            if retry_delay_seconds is None or self._stop_event.wait(retry_delay_seconds):
                break
        return failure


def _build_alert(call: AnalyzedCall, event: Event) -> dict[str, Any]:
    session = call.trace.session
    line = f"AgentTrace: {event.kind} at step {call.step} of {session.name or session.id[:8]}: {event.message}"
    return {
        # Slack treats `<...>` as a link or a mention, and Slack-compatible services treat `@name` as a mention.
        "text": html.escape(escape_control_characters(line), quote=False).replace("@", "@\u200b"),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "type": event.type,
        "kind": event.kind,
        "message": event.message,
        "at": call.result.ended_at,
        "session_id": session.id,
        "session_name": session.name,
        "trace_id": call.trace.id,
        "call_id": call.id,
        "step": call.step,
        "agent": call.agent,
        "model": call.model,
        "data": event.data,
    }
