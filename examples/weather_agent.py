"""A tool-using agent built on the `openai` SDK. It contains no AgentTrace code.

Usage: python weather_agent.py [QUESTION]

docs/tutorial.md records and replays it against mock_provider.py.
"""

import json
import os
import sys

from openai import OpenAI

TEMPERATURES = {"Lisbon": 19, "Oslo": -3}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": "The temperature in a city, in Celsius.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
        },
    }
]


def get_weather(city: str) -> str:
    if city not in TEMPERATURES:
        return f"Error: no weather station in {city}"
    return json.dumps({"city": city, "celsius": TEMPERATURES[city]})


def answer_question(question: str) -> str:
    client = OpenAI()
    messages = [{"role": "user", "content": question}]
    while True:
        completion = client.chat.completions.create(
            model=os.environ.get("MODEL", "gpt-4o-mini"), messages=messages, tools=TOOLS
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    print(answer_question(" ".join(sys.argv[1:]) or "Is Lisbon or Oslo warmer?"))
