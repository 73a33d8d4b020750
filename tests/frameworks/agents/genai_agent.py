import sys

from google import genai


def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise ValueError("no such city")
    return f"sunny in {city}"


client = genai.Client()
chat = client.chats.create(model="gemini-2.5-flash", config={"tools": [weather]})
if "--stream" in sys.argv:
    print("".join(chunk.text or "" for chunk in chat.send_message_stream("Weather in Oslo and Atlantis?")))
else:
    print(chat.send_message("Weather in Oslo and Atlantis?").text)
