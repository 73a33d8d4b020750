from smolagents import OpenAIServerModel, ToolCallingAgent, tool


@tool
def weather(city: str) -> str:
    """The weather in a city.

    Args:
        city: Its name.
    """
    if city == "Atlantis":
        raise ValueError("no such city")
    return f"sunny in {city}"


agent = ToolCallingAgent([weather], OpenAIServerModel("gpt-4o-mini"), verbosity_level=-1)
print(agent.run("Weather in Oslo and Atlantis?"))
