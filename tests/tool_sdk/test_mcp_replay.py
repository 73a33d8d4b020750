"""Replay of MCP confirmations, request metadata and subscriptions, with the SDK's client and server."""

import asyncio
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult

from agenttrace.tool_sdk.client import ProxyClient, ReplayMiss
from agenttrace.tool_sdk.discovery import ProxyInfo
from agenttrace.tool_sdk.mcp_requests import describe_request

pytestmark = pytest.mark.sqlite_only

SERVER = """
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("files", log_level="ERROR")

class Confirmation(BaseModel):
    answer: str

def confirm() -> Elicit[Confirmation]:
    return Elicit("Delete it?", Confirmation)

@server.tool()
async def delete(path: str, context: Context, confirmation: Annotated[Confirmation, Resolve(confirm)]) -> str:
    await context.notify_tools_changed()
    return "deleted" if confirmation.answer == "yes" else "kept"

server.run()
"""


def test_session_id_is_ignored_only_when_codex_sends_it():
    def describe_call(**meta):
        return describe_request({"method": "tools/call", "params": {"name": "delete", "_meta": meta}})

    assert describe_call(sessionId="1") != describe_call(sessionId="2")
    assert describe_call(sessionId="1", **{"x-codex-turn-metadata": {}}) == describe_call()


def test_call_recorded_without_context_matches_any_metadata_but_no_confirmation(workspace):
    def begin_call(launch, **params):
        client = ProxyClient(ProxyInfo(launch.url, False))
        request = {"method": "tools/call", "params": {"name": "delete", "arguments": {"path": "a"}, **params}}
        return client, client.begin_invocation("tools/call", *describe_request(request), ["server"])

    with workspace.launch_in_process() as launch:
        client, invocation = begin_call(launch)
        client.end_invocation(invocation, 0, {"result": "deleted"})  # As version 0.1.0 reported it.
    with workspace.launch_in_process(replay="last") as launch:
        with pytest.raises(ReplayMiss):
            begin_call(launch, inputResponses={"confirm": {"action": "decline"}})
        assert begin_call(launch, _meta={"tenant": "a"})[1].recorded_response == {"result": "deleted"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_replay_misses_when_confirmation_or_metadata_differs(workspace, mode):
    server_path = workspace.directory / "server.py"
    server_path.write_text(SERVER)
    arguments = ["-m", "agenttrace", "mcp", "--", sys.executable, str(server_path)]
    server = StdioServerParameters(command=sys.executable, args=arguments)

    async def delete_file(answer, meta):
        async def answer_elicitation(context, params):
            return ElicitResult(action="accept", content={"answer": answer})

        async def call_tool():
            try:
                return (await client.call_tool("delete", {"path": "a"}, meta=meta)).content[0].text
            except MCPError as error:
                return str(error)

        async with Client(server, mode=mode, elicitation_callback=answer_elicitation) as client:
            if mode == "legacy":
                return await call_tool()
            async with client.listen(tools_list_changed=True) as subscription:
                if (text := await call_tool()) == "deleted":
                    assert type(await anext(subscription)).__name__ == "ToolsListChanged"
                return text

    with workspace.launch_in_process(name="recording"):
        assert asyncio.run(delete_file("yes", {"tenant": "a", "claudecode/toolUseId": "1"})) == "deleted"
    server_path.write_text("raise SystemExit('A replay must not start the server.')")
    for answer, tenant, is_miss in (("yes", "a", False), ("no", "a", True), ("yes", "b", True)):
        with workspace.launch_in_process(replay="recording") as launch:
            text = asyncio.run(delete_file(answer, {"tenant": tenant, "claudecode/toolUseId": "2"}))
        assert ("was not run" in text if is_miss else text == "deleted") and launch.failed == is_miss, text
