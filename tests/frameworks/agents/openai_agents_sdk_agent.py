from agents import Agent, Runner, function_tool


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


model = "gpt-4o-mini"
forecaster = Agent("forecaster", instructions="You forecast.", tools=[weather], model=model)
planner = Agent("planner", instructions="You plan.", tools=[forecaster.as_tool("forecast", "Ask.")], model=model)
triage = Agent("triage", instructions="You pass people on.", handoffs=[planner], model=model)
print(Runner.run_sync(triage, "Plan my day in Oslo").final_output)
