"""Traffic whose masking depends on the rules. As a program, it records `masking_data/`. See README.md."""

import json
import lzma
import shutil
import sys
import tempfile
from pathlib import Path

from tests.golden.exchanges import API_KEY, Exchange, send_exchange, start_provider
from tests.golden.project import Project

SESSION_NAME = "masking-rules"
# All values are made up. Version 0.1.0 stored the first group in clear, and masked the second.
FORMERLY_CLEAR = ("Vq7rT2mXw9Lp4Zs", "Hn3kB8cYd5Rj6Wt", "DE89370400440532013000", "GB82WEST12345698765432")
FORMERLY_MASKED = ("TestLogin2FA", "TestSignup3DS")
ALWAYS_MASKED = ("ann@example.com", "Zk8fQ2vLr7Xp3Nd")


def build_exchange(messages, reply_text):
    message = {"role": "assistant", "content": reply_text}
    reply = {"model": "golden-chat", "choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
    return Exchange(
        f"/s/{SESSION_NAME}/openai/v1/chat/completions",
        {"model": "golden-chat", "messages": messages},
        [json.dumps(reply)],
        {"content-type": "application/json", "authorization": f"Bearer {API_KEY}"},
    )


def build_tool_exchange(prompt, result, reply_text):
    tool_call = {"id": "call_1", "type": "function", "function": {"name": "shell", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "tool_calls": [tool_call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]
    return build_exchange(messages, reply_text)


def list_exchanges():
    """Return the exchanges. Some pairs differ only in the value whose masking has changed."""
    passwords, ibans = FORMERLY_CLEAR[:2], FORMERLY_CLEAR[2:]
    address, password = ALWAYS_MASKED
    mixed_text = f"DB_PASSWORD_PROD={passwords[0]}\n--- PASS: TestLogin2FA (0.01s)\nPASSWORD={password}\nby {address}"
    return [
        *(
            build_tool_exchange("Read .env", f"DB_PASSWORD_PROD={value}\nPORT=80", f"Set DB_PASSWORD_PROD={value} now.")
            for value in passwords
        ),
        *(
            build_exchange([{"role": "user", "content": f"Pay {iban} today"}], f"Paid {iban} ({index}).")
            for index, iban in enumerate(ibans)
        ),
        *(
            build_tool_exchange(f"Run test {index}", f"--- PASS: {name} (0.01s)\nok", f"--- PASS: {name} is good.")
            for index, name in enumerate(FORMERLY_MASKED)
        ),
        build_exchange([{"role": "user", "content": mixed_text}], f"Summary:\n{mixed_text}"),
        build_tool_exchange("Show the log", json.dumps({"log": mixed_text}), f"{address} uses {password}."),
    ]


def main():
    output_directory = Path(sys.argv[1]).resolve()
    (output_directory / "store").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as directory, start_provider() as provider:
        project = Project(Path(directory), provider)
        project.data_directory.mkdir()
        (project.data_directory / "key").write_text("feedface" * 8 + "\n")
        with project.start_server("serve") as server:
            for exchange in list_exchanges():
                provider.pending.append(exchange)
                assert send_exchange(server.port, exchange) == exchange.response
        project.run_command("export", SESSION_NAME, "-o", output_directory / "cassette.jsonl")
        project.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copyfile(project.data_directory / "key", output_directory / "store/key")
        (output_directory / "store/agenttrace.db.xz").write_bytes(lzma.compress(project.database_path.read_bytes()))


if __name__ == "__main__":
    main()
