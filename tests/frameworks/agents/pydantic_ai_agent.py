from pydantic_ai import Agent, ModelRetry

agent = Agent("openai:gpt-4o-mini")


@agent.tool_plain
def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise ModelRetry("no such city")
    return f"sunny in {city}"


print(agent.run_sync("Weather in Oslo and Atlantis?").output)
