"""The client side of tool recording: `@agenttrace.tool` and `agenttrace mcp`.

This package runs in the user's process, so it depends on the standard library only.
"""
