"""AgentTrace: a flight recorder for LLM agents."""

lazy from agenttrace.tool_sdk.client import ReplayMiss
lazy from agenttrace.tool_sdk.decorator import tool

__all__ = ["ReplayMiss", "tool"]
