"""A scripted agent: sends the requests in a JSON file to the proxy, and prints each result as a line of JSON.

It is copied into the project directory, so it imports nothing from the tests.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

import agenttrace


@agenttrace.tool
def send_receipt(to: str, order: str) -> dict:
    Path("tool_was_run").touch()
    return {"sent": True, "to": to, "order": order}


def main() -> None:
    for exchange in json.loads(Path(sys.argv[1]).read_text()):
        url = os.environ["AGENTTRACE_URL"] + exchange["path"]
        request = urllib.request.Request(url, json.dumps(exchange["body"]).encode(), exchange["headers"])
        with urllib.request.urlopen(request, timeout=30) as response:
            body = response.read()
        print(json.dumps({"response": body.decode("latin-1")}))
        for block in json.loads(body)["content"]:
            if block.get("name") == "send_receipt":
                print(json.dumps({"tool_result": send_receipt(**block["input"])}))


if __name__ == "__main__":
    main()
