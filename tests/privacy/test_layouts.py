"""Layouts in which a secret is not directly assigned to its name, in each form in which tools print them."""

import base64
import json
import re

import pytest

from agenttrace.privacy import PLACEHOLDER_PATTERN, restore_values
from tests.privacy.test_rules import HEX_TOKEN, mask_at_each_depth
from tests.support.masking import (
    MASKER,
    NO_KNOWN_SECRETS,
    build_random_string,
    encode_ascii_sse,
    mask_and_verify,
    parse_sse_events,
)


def encode_base64(text):
    return base64.b64encode(text.encode()).decode()


# « and » delimit each secret.
SINGLE_LINE_LAYOUTS = [
    "DB_PASSWORD_PROD=«swordfish»",
    "DB_PASSWORD_BILLING=«Tiger7lily»",
    "API_KEYS=«a1b2c3d4e5,f6a7b8c9d0»",
    f"AZURE_DEVOPS_PAT=«{HEX_TOKEN}»",
    f"TOKEN_GITHUB=«{HEX_TOKEN}»",
    'dbPasswordStaging = "«swordfish»"',
    "Passwort: «Geheim123»",
    "contraseña: «Verano2024»",
    "Mot de passe : «Soleil#42»",
    "Пароль: «Zima2024x»",
    "パスワード：«Sakura99x»",
    "machine example.org login ann password «swordfish»",
    "ENV DB_PASSWORD «swordfish»",
    "requirepass «swordfish»",
    "username admin password 0 «Cisc0pass»",
    f"aws configure set aws_secret_access_key «{build_random_string(40)}»",
    "define('DB_PASSWORD', '«swordfish»');",
    "props.put('password', '«Tiger7lily»')",
    "process.env.DB_PASSWORD || '«Tiger7lily»'",
    'builder.setApiKey("«abcdefgh»")',
    'smtp.login("ann", "«Tiger7lily»")',
    'DriverManager.getConnection(url, "ann", "«Tiger7lily»")',
    '<add key="SmtpPassword" value="«swordfish»" />',
    '<input value="«swordfish»" type="password">',
    "<property><name>db.password</name><value>«swordfish»</value></property>",
    "{'Name': '/prod/db/password', 'Type': 'String', 'Value': '«swordfish»'}",
    "await page.fill('#password', '«swordfish»')",
    "page.getByLabel('Password').fill('«swordfish»')",
    '~ password = "«swordfish»" -> "«marlin»"',
    '~ password = null -> "«marlin»"',
    'API_KEYS = ["«a1b2c3d4e5»", "«f6a7b8c9d0»"]',
    "ann:«swordfish»@tcp(db:3306)/shop",
    "ann:«swordfish»@db.example.org:5432/shop",
    "sqlplus scott/«tiger»@orcl",
    "db.example.org:5432:shop:ann:«swordfish»",
    "sshpass -p '«swordfish»' ssh db",
    "docker login -u ann -p «swordfish» example.org",
    "redis-cli -h db -a «swordfish» ping",
    "sqlcmd -S db -U sa -P «swordfish»",
    "htpasswd -bc .htpasswd ann «swordfish»",
    "keytool -list -storepass «changeit» -v",
    "openssl pkcs12 -export -passout pass:«swordfish»",
    "echo 'ann:«swordfish»' | chpasswd",
    "INSERT INTO users (id, password, name) VALUES (1, '«swordfish»', 'ann'), (2, '«marlin»', 'bob');",
    "\x1b[36mDB_PASSWORD\x1b[0m=\x1b[32m«swordfish»\x1b[0m",
    '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"«swordfish»"\x1b[0m',
    f"config: «{encode_base64('postgres://ann:swordfish@db/shop')}»",
    f"echo «{encode_base64('admin:Tiger7lily')}» | base64 -d",
    "Pay to «DE89 3704 0044 0532 0130 00» BY FRIDAY or «GB82WEST12345698765432».",
    "Her SSN is «219-09-9999».",
    "pin: «4821»",
    "java -Ddb.password=«swordfish» -jar shop.jar",
    "The wifi password is «swordfish».",
    "Use «Tiger7lily!» as the password.",
    '<entry key="db.password">«swordfish»</entry>',
    "<table><tr><th>User</th><th>Password</th></tr><tr><td>ann</td><td>«swordfish»</td></tr></table>",
    "Server=db;Uid=ann;Pwd={«Tiger;7lily»};",
]
MULTILINE_LAYOUTS = [
    "machine example.org\n  login ann\n  password «swordfish»",
    "env:\n          - name: DB_PASSWORD\n            value: «swordfish»\n"
    "          - name: MODE\n            value: production",
    "env:\n- value: production\n  name: MODE\n- value: '«swordfish»'\n  name: DB_PASSWORD",
    '{\n  "db": {\n    "sensitive": true,\n    "type": "string",\n    "value": "«swordfish»"\n  }\n}',
    '[\n  {\n    "name": "sessionid",\n    "path": "/",\n    "value": "«a1b2c3d4e5f6»"\n  }\n]',
    'variable "db_password" {\n  type    = string\n  default = "«swordfish»"\n}',
    "db:\n  password: |\n    «swordfish»\n  port: 5432",
    "api_keys:\n  - «a1b2c3d4e5»\n  - «f6a7b8c9d0»\nregion: eu-west-1",
    "apiVersion: v1\ndata:\n  dsn: «c3dvcmRmaXNo»\n  username: YWRtaW4=\nkind: Secret\nmetadata:\n  name: shop",
    'id,name,password,role\n1,"Lee, Ann",«swordfish»,admin\n2,bob,"«mar,lin»",user',
    "name\tpassword\nann\t«swordfish»\nbob\t«marlin»",
    " id | password  | role\n----+-----------+------\n  1 | «swordfish» | admin\n  2 |           | user\n(2 rows)",
    "| Setting | Value |\n|---|---|\n| Host | db.local |\n| **Password** | `«swordfish»` |",
    "Key         Value\n---         -----\npassword    «swordfish»\nusername    ann",
    "NAME   PASSWORD    AGE\nann    «swordfish»   3d\nbob                41d",
    "-[ RECORD 1 ]--\nid       | 1\npassword | «Tiger7lily»",
]
JSON_LAYOUTS = [
    '{"Parameter": {"Name": "/shop/dsn", "Type": "SecureString", "Value": "«swordfish»"}}',
    '{"Name": "shop", "SecretString": "«swordfish»"}',
    '{"SecretString": "{\\"user\\":\\"ann\\",\\"password\\":\\"«swordfish»\\"}"}',
    '{"value": "«swordfish»", "name": "DB_PASSWORD"}',
    '{"db_password": {"type": "string", "value": "«swordfish»"}}',
    '{"headers": [{"name": "Authorization", "value": "Token «a1b2c3d4e5f6»"}, {"name": "Accept", "value": "gzip"}]}',
    '{"element": "Password input field", "ref": "e12", "text": "«swordfish»"}',
    '{"action": "fill", "selector": "input[type=\\"password\\"]", "value": "«swordfish»"}',
    '{"field": "password", "old": "«swordfish»", "new": "«marlin»"}',
    '{"args": ["--password", "«Tiger7lily»", "--verbose"]}',
    '{"columns": ["id", "password"], "rows": [[1, "«swordfish»"], [2, "«marlin»"]]}',
    '{"data": {"dsn": "«c3dvcmRmaXNo»"}, "kind": "Secret"}',
    f'{{"id": "«ghp_{build_random_string(36)}»"}}',
]
LOOK_ALIKES = [
    "--- PASS: TestLogin2FA (0.00s)",
    "completed\tsuccess\tCI\tmain\t13812345678\t2m",
    "The session expires even if the same password is chosen.",
    "Failed password for invalid user admin2020 from 10.0.0.1",
    "gh run view 13812345678",
    "13812345678\t/var/lib/docker",
    '<path d="M12 4L415.555.2671 020 7946 0958z"/>',
    "PASSWORD_MIN_LENGTH=12\nPASSWORD_FILE=db2.txt\nSECRET_NAME=shop2-db\nTOKEN_TTL=3600s",
    "PASSWORD_HASHER=argon2id",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password\n- name: MODE\n  value: production",
    "~ password = (sensitive value) -> (known after apply)",
    " Column   | Type\n----------+------\n password | character varying(128)\n token    | varchar(64)",
    "| Option | Description |\n|---|---|\n| password | The user's password |\n| api_key | Required |",
    "def login(user,password,remember):\n    return check(user,password,salt)",
    'fields = ["username", "password", "password2", "address1"]',
    '{"usage": {"prompt_tokens": 123456, "max_tokens": 4096}, "pin": 13}',
    '{"name": "reset_password", "description": "Reset it", "text": "Enter a new password."}',
    "docker run -p 8080:80 shop:v1.2@sha256:1234abcd && mkdir -p build2/out",
    "mysql -u ann -p shop2024",
    f"cursor: {encode_base64('arrayconnection:100')} {encode_base64('Hello, this is plain text')}",
    "DE89 3704 0044 0532 0130 01, part 219-09-9999",
]
MARGINS = {
    "none": lambda number: "",
    "cat": lambda number: f"{number:6}\t",
    "grep": lambda number: f"deploy/app.yaml-{number}-",
    "editor": lambda number: f"{number:6}→",
    "diff": lambda number: "+",
}


def assert_delimited_values_masked(case):
    (masked,) = mask_at_each_depth(case.replace("«", "").replace("»", ""))
    assert PLACEHOLDER_PATTERN.sub(b"#", masked.encode()).decode() == re.sub(r"«.*?»", "#", case)


@pytest.mark.parametrize("case", SINGLE_LINE_LAYOUTS + JSON_LAYOUTS, ids=lambda case: ascii(case[:30]))
def test_rules_mask_layout(case):
    assert_delimited_values_masked(case)


@pytest.mark.parametrize("case", MULTILINE_LAYOUTS, ids=lambda case: case[:30])
def test_rules_mask_multiline_layout_with_any_margin_and_line_ending(case):
    for format_margin in MARGINS.values():
        for line_ending in ("\n", "\r\n"):
            lines = [format_margin(number) + line for number, line in enumerate(case.split("\n"), 8)]
            assert_delimited_values_masked(line_ending.join(lines))


@pytest.mark.parametrize("text", LOOK_ALIKES, ids=lambda text: text[:30])
def test_rules_preserve_look_alike(text):
    assert mask_at_each_depth(text) == {text}


NUMBERS = '{"card": 4111111111111111, "password":48213377, "user": {"ssn": 219099999}, "amount": 1250}'


def assert_numbers_masked(document):
    fields = json.loads(PLACEHOLDER_PATTERN.sub(rb"\1", document.encode()))
    assert fields == {"card": "card", "password": "secret", "user": {"ssn": "secret"}, "amount": 1250}


@pytest.mark.parametrize("depth", range(3))
def test_json_number_becomes_string_at_any_depth(depth):
    document = NUMBERS
    for _ in range(depth):
        document = json.dumps({"content": document})
    masked = mask_and_verify(MASKER.mask_json, document.encode()).data.decode()
    for _ in range(depth):
        masked = json.loads(masked)["content"]
    assert_numbers_masked(masked)


@pytest.mark.parametrize("piece_length", [1, 3, 7])
def test_json_number_is_masked_across_stream_deltas(piece_length):
    pieces = [NUMBERS[start : start + piece_length] for start in range(0, len(NUMBERS), piece_length)]
    stream = encode_ascii_sse(*({"delta": {"partial_json": piece}} for piece in pieces))
    events = parse_sse_events(mask_and_verify(MASKER.mask_body, stream).data)
    assert_numbers_masked("".join(event["delta"]["partial_json"] for event in events))


def test_restore_values_keeps_quotes_when_number_is_replaced_by_text():
    masked = MASKER.mask_json(b'{"password": 48213377}', NO_KNOWN_SECRETS)
    values = dict.fromkeys(masked.values, "swordfish")
    assert restore_values(masked.data, masked.restore_plan, values, NO_KNOWN_SECRETS) == b'{"password": "swordfish"}'
