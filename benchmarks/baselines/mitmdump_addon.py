"""A mitmproxy addon that only disables buffering of event streams: the baseline for the mitm transport."""

from mitmproxy.http import HTTPFlow


def responseheaders(flow: HTTPFlow) -> None:
    if response := flow.response:
        response.stream = response.headers.get("content-type", "").startswith("text/event-stream")
