"""Checks that masking time is linear on repetitive input: `python -m benchmarks.masking.linearity`."""

import json
import sys
import time
from itertools import product

from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.settings.privacy import PrivacySettings

# Each fragment starts the layout of a rule, and never completes it or completes it as often as possible.
FRAGMENTS = (
    *("password_", "password,", "password,x\n", "a,password\n", "password\t", "| password ", "password  x", "|pass"),
    *("password:\n", "password: |\n", " password: |\n  a b\n", "password: [", 'password: ["a",', "password: {"),
    *("name: password\n", "- name: password\n", 'name="password" ', "sensitive: true\n", "name: session\n"),
    *("kind: Secret\n", " kind: Secret\n", "kind: Secret\ndata:\n", "password a1 ", "password is the ab12 "),
    *("mysql ", "curl -u ", "| sudo -S ", "ENV password ", "login a ", " -p a1b2", " as the password"),
    *("INSERT INTO t (password) VALUES (", "login('a',", 'password("', "password', '", 'password = "a" -> '),
    *("password</a><", "<tr><th>password</th>", "password={", "YWFh", "YWFhYWFhYWFhYWFh ", "YWFh" * 16 + "\n"),
    *("\x1b[0m", "SSN ", "DE89 ", "13812345678 ", "a:b", "a:b#", "a:b@c/d", "1:5432:a:", "$2a$10$", " ", "'"),
    *(
        "login ",
        "login('a', 'b1', ",
        "password\n",
        "password <a> ",
        "token q7Xk2LmP9vRt4WzB8nYc3HdF ",
        "passwords:\n a: b\n",
    ),
    *("password%3D", '"a" "b"\n', "key,", "password a1;", "'Aa1aa!"),
    *('{"password":[', '["password",', '{"name":"password","value":1234},'),
)
PREFIXES = ("", "password,name\nkind: Secret\n password: |\n", '{"password":[1,')
SMALL_BYTES = 16_000
SIZE_RATIO = 8
MIN_MEASURED_SECONDS = 0.05


def measure_cpu_seconds(masker: Masker, text: str) -> float:
    data = json.dumps({"content": text}).encode()
    started_at = time.process_time()
    masker.mask_json(data, KnownSecrets())
    return time.process_time() - started_at


def main() -> None:
    masker = Masker(bytes(32), PrivacySettings())
    failure_count = 0
    max_seconds = 0.0
    for prefix, fragment in product(PREFIXES, FRAGMENTS):
        text = fragment * (SMALL_BYTES // len(fragment))
        small, large = (measure_cpu_seconds(masker, prefix + text * ratio) for ratio in (1, SIZE_RATIO))
        max_seconds = max(max_seconds, large)
        if large > max(MIN_MEASURED_SECONDS, 2 * SIZE_RATIO * small):
            failure_count += 1
            print(f"not linear: {prefix!r} + {fragment!r}: {small:.3f} s, then {large:.3f} s", flush=True)
    print(f"slowest input: {max_seconds * 1e6 / (SMALL_BYTES * SIZE_RATIO):.1f} ms per KB")
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
