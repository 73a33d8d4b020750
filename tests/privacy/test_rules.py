"""The values that the rules must mask and must preserve, in plain text and in nested JSON."""

import base64
import json
import random
import string

import pytest

from agenttrace.privacy import PLACEHOLDER_PATTERN
from tests.support.masking import MASKER, build_random_string, mask_and_verify

HEX_TOKEN = build_random_string(32, "0123456789abcdef")
UPPERCASE_ALPHANUMERIC = string.ascii_uppercase + string.digits
PEM_KEY = (
    "-----BEGIN RSA PRIVATE KEY-----\n"
    f"{build_random_string(64)}\n{build_random_string(63)}/\n{build_random_string(10)}==\n"
    "-----END RSA PRIVATE KEY-----"
)

SECRETS_WITH_KINDS = [
    ("openai_key", "sk-proj-" + build_random_string(80)),
    ("api_key", "sk-" + build_random_string(48)),
    ("api_key", "sk-" + HEX_TOKEN),
    ("anthropic_key", "sk-ant-api03-" + build_random_string(93) + "AA"),
    ("google_key", "AIza" + build_random_string(35)),
    ("google_token", "ya29." + build_random_string(90)),
    ("aws_key", "AKIA" + build_random_string(16, UPPERCASE_ALPHANUMERIC)),
    ("github_token", "ghp_" + build_random_string(36)),
    ("github_token", "github_pat_" + build_random_string(22) + "_" + build_random_string(59)),
    ("gitlab_token", "glpat-" + build_random_string(20)),
    ("slack_token", "xoxb-" + "1234567890-1234567890123-" + build_random_string(24)),
    ("stripe_key", "sk_live_" + build_random_string(24)),
    ("huggingface_token", "hf_" + build_random_string(34)),
    ("groq_key", "gsk_" + build_random_string(52)),
    ("xai_key", "xai-" + build_random_string(80)),
    ("npm_token", "npm_" + build_random_string(36)),
    ("jwt", f"eyJ{build_random_string(30)}.eyJ{build_random_string(60)}.{build_random_string(43)}"),
    ("private_key", PEM_KEY),
    ("private_key", PEM_KEY.replace("\n", "\\n")),
    ("private_key", PEM_KEY.replace("\n", "\r\n    ")),
    ("private_key", PEM_KEY.replace("\n", "\n    12\t")),
    ("email", "ann.o-neil+news@mail.example.co.uk"),
    ("email", "josé@example.es"),
    ("email", "12345678@163.com"),
    ("phone", "+1 415 555 2671"),
    ("phone", "+14155552671"),
    ("phone", "(415) 555-2671"),
    ("phone", "415-555-2671"),
    ("phone", "+44 (0)20 7946 0958"),
    ("phone", "+33 6 12 34 56 78"),
    ("phone", "020 7946 0958"),
    ("phone", "13812345678"),
    ("phone", "+86 138-1234-5678"),
    ("phone", "010-62345678"),
    ("card", "4111111111111111"),
    ("card", "5555 5555 5555 4444"),
    ("card", "3782-822463-10005"),
    ("chinese_id", "11010519491231002X"),
]
# The secret replaces «».
CONTEXT_TEMPLATES = [
    "«»",
    "use «».",
    "a\n«»\nb",
    "请用«»谢谢",
    "\t'«»',",
    r'"a\n«»\n"',
    "\x1b[32m«»\x1b[0m",
    "[x](«»)",
    "é. «»",
]

# « and » delimit the secret.
CONTEXTUAL_SECRETS = [
    "DB_PASSWORD=«swordfish»\nDEBUG=1",
    "export PGPASSWORD='«two words»'",
    "PGPASSWORD=«swordfish» psql -h db",
    "DB_PASS=«p@ss,w(rd;1»",
    "     3\tSMTP_PASSWORD=«hunter2»\n",
    "A=1\nSLACK_TOKEN=«plain-words»\nB=2",
    'TOKEN="«my-token-value»"',
    "STRIPE_KEY=«abcdefghijklmnop»",
    'PASSWORD=«-pä"ss)»',
    "PASSWORD=«secret»",
    "password: «Swordfish»",
    "log in with password=«swordfish» please",
    "The password for admin is «hunter2x9»",
    "Your API key is: «a1b2c3d4e5f6a7b8»",
    'user.setPassword("«swordfish»")',
    'get(url, auth=("ann", "«swordfish»"))',
    f"https://«{HEX_TOKEN}»@example.org/repo",
    "password: «ñandú77»",
    "curl -u ann:«çafé» https://example.org",
    "password: «swordfish»   # old",
    "密码是“«abc12345»”",
    "JWT_SECRET=«supersecret»",
    "SECRET_KEY=«django-insecure-a8(x!b=c»",
    "GITHUB_TOKEN=«abc123def»",
    f"MAPS_KEY=«{HEX_TOKEN}»",
    f"AWS_SECRET_ACCESS_KEY=«{build_random_string(19)}/{build_random_string(20)}»",
    f"aws_secret_access_key = «{build_random_string(40)}»",
    f"AWS_SESSION_TOKEN=«{build_random_string(900)}==»\n",
    "db:\n  password: «swordfish»\n  port: 5432",
    "db:\n  password: «Tr0ub4dor&3» # old",
    "  POSTGRES_PASSWORD: «example»\n",
    "- name: DB_PASSWORD\n  value: «swordfish»",
    "spring.datasource.password=«swordfish»",
    "password = «hunter2x9»",
    'password = "«correct horse battery staple»"',
    'password: str = "«swordfish»"',
    "connect(user='ann', password='«pässwörd»', port=1)",
    'const apiKey = "«abcdefgh»";',
    'config["client_secret"] = "«s3cr3t-value»"',
    "{'password': '«swordfish»'}",
    '{"password": "«swordfish»"}',
    'Result: {"a": [1, {"access_token": "«abcdef123»"}], "b": null} and so on',
    '{"name": "DB_PASSWORD", "value": "«swordfish»"}',
    f'{{"token": "«{HEX_TOKEN}»"}}',
    f'{{"key": "«{build_random_string(32)}»"}}',
    f'{{"Authorization": "Basic «{build_random_string(24)}»"}}',
    'os.getenv("DB_PASSWORD", "«swordfish»")',
    "<password>«swordfish»</password>",
    '{"password":«hunter2x9»',
    "tool --password «hunter2x9» --verbose",
    "tool --password=«swordfish» --verbose",
    f"tool --api-key «{HEX_TOKEN}»",
    "mysql -u root -p«hunter2x9» shop",
    "curl -s -u ann:«swordfish» https://example.org",
    "CREATE USER ann WITH PASSWORD '«swordfish»';",
    "Server=db;User Id=sa;Password=«swordfish»;Encrypt=true",
    "My password is «hunter2x9».",
    "**Password:** «hunter2x9»",
    "密码：«hunter2x9»，请保管好",
    "我的密码是«abc12345»",
    "postgres://ann:«swordfish»@db.example.org:5432/shop",
    "redis://:«p@ss#1»@10.0.0.1",
    f"https://example.org/v1?key=«{HEX_TOKEN}»&alt=sse",
    "https://example.org/login?user=ann&password=«swordfish»&next=1",
    f"Authorization: Bearer «{build_random_string(20)}»",
    f"x-api-key: «{HEX_TOKEN}»",
    f"Cookie: «theme=dark; session={HEX_TOKEN}; lang=en»\nAccept: */*",
    f"Set-Cookie: session=«{HEX_TOKEN}»; Path=/",
    "https://example.org/?to=«ann%40example.org»",
    f"cut short: «{PEM_KEY[:120]}»",
]

NON_SECRETS = [
    "password = get_password()",
    "password=password,",
    "self.password = password",
    "password = args.password",
    "password: str",
    "password: SecretStr",
    "password: Optional[str] = None",
    "  password: string;",
    "token: str",
    "token = tokens[0]",
    "private_key: ed25519.Ed25519PrivateKey",
    "secret = b64decode(value)",
    "connect(PASSWORD=settings.DB_PASSWORD)",
    "sorted(rows, key=lambda row: row[1])",
    'api_key = os.environ["OPENAI_API_KEY"]',
    'API_KEY_NAME = "x"\nAPI_KEY = "OPENAI_API_KEY"',
    'names = ["DB_PASSWORD", "localhost"]',
    "PASSWORD=${DB_PASSWORD}",
    "password: ${{ secrets.PASSWORD }}",
    "API_KEY=your-key-here",
    "API_KEY=<key>",
    "PASSWORD=\nUSER=ann",
    "PASSWORD=********",
    "PWD=/home/ann/shop",
    "MAX_TOKENS=4096",
    "private_key: Ed25519PrivateKey,",
    '{"passphrase": "string?"}',
    "TOKEN=read_token()",
    "SORT_KEY=created_at",
    "f(password=typed if typed else None)",
    "UNEXPECTED_TOKEN=0x10100,",
    "scrypt('password', 'salt', 64)",
    "a library identified by 'name'",
    "&quot;Password is correct.&quot;",
    "limit 17179869184; 0399 0308 0301",
    "MODEL_KEY=claude-3-5-sonnet-20241022",
    'url = "?password=" + password + "&x=1"',
    'getpass("Password: ")',
    'print("Password:", password, "!")',
    'if password == "": pass',
    "The password is incorrect.",
    "password: The password of the user.",
    "Use the --password option",
    "Bearer authentication is used",
    "authorization = base64.decodebytes(value)",
    '{"password": "The password of the user"}',
    '{"password": "请输入密码"}',
    '{"password": {"type": "string", "description": "Secret word"}}',
    '{"max_tokens": 4096, "key": "Enter", "token": " the", "price_key": "cache_write_5m"}',
    f'{{"prompt_cache_key": "{HEX_TOKEN}", "nextPageToken": "{build_random_string(40)}", "key": "{HEX_TOKEN}"}}',
    '{"count": 13812345678, "seed": 4111111111111111, "n": [4111111111111112]}',
    "x = 1\n@pytest.mark.parametrize\ndef f(): ...",
    "+@app.route",
    "npm i pkg@1.2.3 @scope/pkg@2.0.0-beta.rc react@18.x",
    "git@github.com:ann/shop.git",
    "ssh://ann@host.example.org/repo",
    "icon@2x.png",
    "y = x@self.weight + a@b.dot(c)",
    "https://user:${PASSWORD}@example.org",
    "http://localhost:8080/@ann",
    "task-management-system-for-everyone sk-learn-pipeline-example",
    "order 4155552671 at 1772012052 or 1772012052123",
    "2026-01-02T03:04:05+08:00 20260102030405 192.168.100.200",
    "0.13812345678 0.4111111111111111 +12345.678901",
    "actions/runs/13812345678 size=13812345678",
    "4111111111111112 1234567812345670 110105194912310021",
    f"123e4567-e89b-12d3-a456-426614174000 {HEX_TOKEN} call_{build_random_string(24)}",
    'if line.startswith("-----BEGIN RSA PRIVATE KEY-----"): pass',
    base64.urlsafe_b64encode(random.Random(1).randbytes(300)).decode() + "-sk-" + build_random_string(40),
]


def mask_at_each_depth(text):
    """Return the distinct results of masking `text` as plain text, in JSON, and in JSON inside a JSON string."""
    results = {MASKER.mask_text(text)}
    for ensure_ascii in (True, False):
        document = json.dumps({"content": text}, ensure_ascii=ensure_ascii)
        masked_document = mask_and_verify(MASKER.mask_json, document.encode()).data
        results.add(json.loads(masked_document)["content"])
        nested = json.dumps({"arguments": document}, ensure_ascii=ensure_ascii)
        masked_nested = mask_and_verify(MASKER.mask_json, nested.encode()).data
        results.add(json.loads(json.loads(masked_nested)["arguments"])["content"])
    return results


def assert_secret_masked(template, secret, expected_kind=None):
    prefix, suffix = template.split("«»")
    results = mask_at_each_depth(prefix + secret + suffix)
    assert len(results) == 1, results
    result = results.pop().encode()
    assert PLACEHOLDER_PATTERN.sub("«»".encode(), result).decode() == template
    assert expected_kind in (None, PLACEHOLDER_PATTERN.search(result)[1].decode())


@pytest.mark.parametrize(("kind", "secret"), SECRETS_WITH_KINDS, ids=[kind for kind, _ in SECRETS_WITH_KINDS])
def test_rules_mask_known_format_in_any_context(kind, secret):
    for template in CONTEXT_TEMPLATES:
        assert_secret_masked(template, secret, kind)


@pytest.mark.parametrize("case", CONTEXTUAL_SECRETS, ids=lambda case: case[:30])
def test_rules_mask_secret_identified_by_context(case):
    secret = case[case.index("«") + 1 : case.index("»")]
    assert_secret_masked(case.replace(f"«{secret}»", "«»"), secret)


def test_rules_mask_adjacent_values():
    masked = mask_and_verify(MASKER.mask_json, b'"13812345678+1 415 555 2671"')
    assert list(masked.values.values()) == ["13812345678", "+1 415 555 2671"]


@pytest.mark.parametrize("text", NON_SECRETS, ids=lambda text: text[:30])
def test_rules_preserve_ordinary_text(text):
    assert mask_at_each_depth(text) == {text}
