import sys

from anthropic import Anthropic, beta_tool


@beta_tool
def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise ValueError("no such city")
    return f"sunny in {city}"


runner = Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-4-5",
    max_tokens=200,
    tools=[weather],
    messages=[{"role": "user", "content": "Weather in Oslo and Atlantis?"}],
    stream="--stream" in sys.argv,
)
print(runner.until_done().content[0].text)
