"""Blind evaluation set A for a masker of secrets and personal data.

The cases are made up and model-labelled. They were written without reading or running the masker.

Each item of `CASES` is (kind, text, secret values that must not survive). The list is empty for a negative.
Tokens, keys and personal identifiers are generated at import time from a seeded `random.Random`.
For base64-encoded or percent-encoded credentials, the secret value is the encoded form that occurs in the text.
For a private key, each line of the body is one secret value.
"""

import base64
import json
import random
import string
import uuid

RANDOM = random.Random(41011)
ALPHANUMERIC = string.ascii_letters + string.digits
LOWER_ALPHANUMERIC = string.ascii_lowercase + string.digits
UPPER_ALPHANUMERIC = string.ascii_uppercase + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"
UPPER_HEX = HEX.upper()
BASE32 = string.ascii_uppercase + "234567"
# Country code: (BBAN prefix, count of random digits, national check digit function or None).
BBAN_FORMATS = {
    "DE": ("50010517", 10, None),
    "GB": ("NWBK", 14, None),
    "FR": ("30004", 16, lambda number: 97 - number * 100 % 97),
}


class Secret(str):
    """A text segment that must not survive masking."""


def generate_string(alphabet: str, length: int) -> str:
    return "".join(RANDOM.choices(alphabet, k=length))


def generate_base64(byte_count: int) -> str:
    return base64.b64encode(RANDOM.randbytes(byte_count)).decode()


def generate_uuid() -> str:
    return str(uuid.UUID(int=RANDOM.getrandbits(128), version=4))


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def generate_jwt() -> str:
    header = json.dumps({"alg": "HS256", "typ": "JWT"}, separators=(",", ":"))
    claims = json.dumps({"sub": generate_uuid(), "exp": 1893456000}, separators=(",", ":"))
    segments = (header.encode(), claims.encode(), RANDOM.randbytes(32))
    return ".".join(base64.urlsafe_b64encode(segment).decode().rstrip("=") for segment in segments)


def format_pem_boundary(boundary: str, label_prefix: str) -> str:
    return f"-----{boundary} {label_prefix}PRIVATE KEY-----"


def group_characters(text: str, separator: str) -> str:
    return separator.join(text[index : index + 4] for index in range(0, len(text), 4))


def generate_iban(country_code: str, separator: str) -> str:
    """Return an IBAN for `country_code` with valid mod-97 check digits."""
    prefix, digit_count, compute_national_check = BBAN_FORMATS[country_code]
    bban = prefix + generate_string(string.digits, digit_count)
    if compute_national_check:
        bban += f"{compute_national_check(int(bban)):02d}"
    remainder = int("".join(str(int(character, 36)) for character in f"{bban}{country_code}00")) % 97
    return group_characters(f"{country_code}{98 - remainder:02d}{bban}", separator)


def generate_card_number(prefix: str, length: int, separator: str) -> str:
    """Return `length` digits that start with `prefix` and pass the Luhn check."""
    number = prefix + generate_string(string.digits, length - len(prefix) - 1)
    checksum = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(reversed(number)))
    number += str(-checksum % 10)
    if length == 15:
        return separator.join((number[:4], number[4:10], number[10:]))
    return group_characters(number, separator)


def generate_ssn(separator: str) -> str:
    """Return an SSN whose area, group and serial numbers are in the valid ranges."""
    area, group, serial = RANDOM.randint(100, 665), RANDOM.randint(1, 99), RANDOM.randint(1, 9999)
    return f"{area}{separator}{group:02d}{separator}{serial:04d}"


def build_case(kind: str, *segments: str) -> tuple[str, str, list[str]]:
    """Concatenate `segments` into the text and list each `Secret` segment as a secret value."""
    return kind, "".join(segments), [str(segment) for segment in segments if isinstance(segment, Secret)]


CASES: list[tuple[str, str, list[str]]] = [
    build_case(
        "assignment",
        "APP_ENV=production\n",
        "PG_HOST=orders-db.internal\n",
        "PG_PASSWORD_REPLICA=",
        Secret("Marigold!2019"),
        "\n",
        "PG_POOL_SIZE=20",
    ),
    build_case(
        "assignment",
        "export PARTNER_API_KEYS=",
        Secret(generate_string(HEX, 32)),
        ",",
        Secret(generate_string(HEX, 32)),
        "\n",
        "export PARTNER_TIMEOUT=30",
    ),
    build_case(
        "assignment",
        "[security]\n",
        "admin_user = admin\n",
        "admin_password = ",
        Secret("tangerinesky"),
        "\n",
        "secret_key = ",
        Secret(generate_string(ALPHANUMERIC, 20)),
        "\n",
        "disable_gravatar = true",
    ),
    build_case("assignment", "JIRA_BASE_URL=https://jira.harborline.test\n", "JIRA_PAT=", Secret(generate_base64(33))),
    build_case(
        "assignment",
        "sonar.host.url=http://sonar.internal:9000\n",
        "sonar.login=",
        Secret(generate_string(HEX, 40)),
        "\n",
        "sonar.projectKey=harborline-api",
    ),
    build_case(
        "assignment",
        "# terraform.tfvars\n",
        'region       = "eu-west-1"\n',
        'rds_master_pw = "',
        Secret("k7#Vq}2m<Lp9&xT"),
        '"\n',
        "multi_az     = true",
    ),
    build_case(
        "assignment",
        "deploy/.env.staging:4:SMTP_PASS=",
        Secret("qwerty123456"),
        "\n",
        "deploy/.env.staging:5:SMTP_PORT=587",
    ),
    build_case(
        "assignment",
        "RESTIC_REPOSITORY=/mnt/backup\n",
        "BACKUP_PASSPHRASE='",
        Secret("otter lantern gravel monsoon"),
        "'",
    ),
    build_case(
        "assignment",
        "[Service]\n",
        "User=superset\n",
        'Environment="FERNET_KEY=',
        Secret(generate_string(URL_SAFE, 43) + "="),
        '"\n',
        "ExecStart=/opt/superset/bin/gunicorn",
    ),
    build_case("assignment", "PGHOST=localhost PGUSER=report PGPASSWORD=", Secret("r3p0rt-only"), " ./nightly.sh"),
    build_case("assignment", "PASSWORD_MIN_LENGTH=12\n", "PASSWORD_HASHER=argon2id\n", "PASSWORD_RESET_TIMEOUT=259200"),
    build_case("assignment", "POSTGRES_PASSWORD_FILE=/run/secrets/pg_password\n", "POSTGRES_DB=orders"),
    build_case(
        "assignment", 'export PGPASSWORD="${ORDERS_DB_PASSWORD:?not set}"\n', "export GH_TOKEN=$(gh auth token)"
    ),
    build_case(
        "assignment",
        "PWD=/home/runner/work/harborline\n",
        "OLDPWD=/home/runner\n",
        "SSH_AUTH_SOCK=/tmp/ssh-",
        generate_string(ALPHANUMERIC, 10),
        "/agent.2214",
    ),
    build_case(
        "assignment",
        "GITHUB_RUN_ID=9876104432\n",
        "GITHUB_SHA=",
        generate_string(HEX, 40),
        "\n",
        "GITHUB_RUN_ATTEMPT=2",
    ),
    build_case(
        "assignment",
        "# Copy to .env and fill in\n",
        "OPENAI_API_KEY=<your-api-key>\n",
        "SLACK_BOT_TOKEN=\n",
        "LOG_LEVEL=info",
    ),
    build_case("assignment", "max_tokens = 4096\n", 'tokenizer = "cl100k_base"\n', 'eos_token = "<|endoftext|>"'),
    build_case(
        "assignment",
        "CACHE_KEY_PREFIX=harborline_v3\n",
        "PARTITION_KEY=tenant_id\n",
        "TOKEN_URL=https://login.harborline.test/oauth2/token",
    ),
    build_case(
        "space_separated",
        "machine artifacts.harborline.test\n",
        "  login ci-reader\n",
        "  password ",
        Secret("Wint3rIsComing"),
    ),
    build_case(
        "space_separated",
        "FROM python:3.15-slim\n",
        "ENV WAREHOUSE_TOKEN ",
        Secret(generate_string(ALPHANUMERIC, 28)),
        "\n",
        "RUN pip install -r requirements.txt",
    ),
    build_case(
        "space_separated",
        "port 6379\n",
        "appendonly yes\n",
        "masterauth ",
        Secret("blue-heron-4417"),
        "\n",
        "requirepass ",
        Secret("cachemeoutside"),
    ),
    build_case(
        "space_separated",
        "location /geo/ {\n",
        "    proxy_set_header X-Api-Key ",
        Secret(generate_string(HEX, 32)),
        ";\n",
        "    proxy_pass http://geocoder;\n",
        "}",
    ),
    build_case(
        "space_separated",
        "CREATE ROLE metabase WITH LOGIN ENCRYPTED PASSWORD '",
        Secret("Dash&Board77"),
        "' CONNECTION LIMIT 5;",
    ),
    build_case(
        "space_separated",
        "vrrp_instance VI_1 {\n",
        "    authentication {\n",
        "        auth_type PASS\n",
        "        auth_pass ",
        Secret("Kp4l1v3d"),
        "\n",
        "    }\n",
        "}",
    ),
    build_case(
        "space_separated",
        "hostname edge-sw-02\n",
        "username netops privilege 15 password 0 ",
        Secret("C1sc0Rack9"),
        "\n",
        "line vty 0 4",
    ),
    build_case(
        "space_separated",
        "set -gx LINEAR_API_KEY ",
        Secret(generate_string(ALPHANUMERIC, 40)),
        "\n",
        "set -gx EDITOR nvim",
    ),
    build_case("space_separated", "127.0.0.1:6379> AUTH worker ", Secret("Jobs4ever!"), "\n", "OK"),
    build_case(
        "space_separated",
        "PasswordAuthentication no\n",
        "PermitEmptyPasswords no\n",
        "AuthorizedKeysFile .ssh/authorized_keys",
    ),
    build_case(
        "space_separated",
        "ARG PIP_TOKEN\n",
        "ENV TOKEN_CACHE_DIR /var/cache/tokens\n",
        "RUN --mount=type=secret,id=pip_conf pip install .",
    ),
    build_case(
        "space_separated",
        "server_tokens off;\n",
        "ssl_certificate_key /etc/nginx/tls/site.key;\n",
        "proxy_pass http://backend_v2;\n",
        "proxy_set_header Authorization $http_authorization;",
    ),
    build_case(
        "space_separated",
        "password  requisite  pam_pwquality.so retry=3 minlen=14\n",
        "password  required   pam_unix.so use_authtok yescrypt",
    ),
    build_case(
        "space_separated",
        "4404196\t./node_modules\n",
        "1048576\t./secrets\n",
        "20971520\t./var/tokens\n",
        "5368709120\ttotal",
    ),
    build_case(
        "space_separated",
        "ALTER ROLE metabase PASSWORD NULL;\n",
        "ALTER TABLE accounts ADD COLUMN password_changed_at timestamptz;",
    ),
    build_case(
        "space_separated",
        "ok  \tharborline/internal/token\t0.412s\n",
        "ok  \tharborline/internal/password\t1.873s\n",
        "?   \tharborline/internal/secret\t[no test files]",
    ),
    build_case(
        "source_code",
        "define( 'DB_USER', 'wp_shop' );\n",
        "define( 'DB_PASSWORD', '",
        Secret("Sh0p$keeper_88"),
        "' );\n",
        "define( 'DB_HOST', 'localhost' );",
    ),
    build_case(
        "source_code",
        'server = smtplib.SMTP("mail.internal", 587)\n',
        "server.starttls()\n",
        'server.login("alerts", "',
        Secret("pelican-Brief-9"),
        '")',
    ),
    build_case(
        "source_code",
        'SECRET_KEY = os.environ.get("DJANGO_SECRET_KEY", "',
        Secret(
            generate_string(ALPHANUMERIC, 18)
            + "!("
            + generate_string(ALPHANUMERIC, 12)
            + "#^"
            + generate_string(ALPHANUMERIC, 16)
        ),
        '")\n',
        "DEBUG = False",
    ),
    build_case(
        "source_code",
        'req, _ := http.NewRequest("GET", statusURL, nil)\n',
        'req.SetBasicAuth("probe", "',
        Secret("uptime2024"),
        '")',
    ),
    build_case("source_code", "const webhookSecret string = `", Secret(generate_string(URL_SAFE, 32)), "`"),
    build_case(
        "source_code", 'response = requests.get(url, auth=("svc_export", "', Secret("Gr4nite^Peak"), '"), timeout=10)'
    ),
    build_case(
        "source_code", 'os.environ["DATADOG_APP_KEY"] = "', Secret(generate_string(HEX, 40)), '"\n', "initialize()"
    ),
    build_case(
        "source_code",
        "await page.getByLabel('Username').fill('mhollis');\n",
        "await page.getByLabel('Password').fill('",
        Secret("Biscuit&Gravy3"),
        "');",
    ),
    build_case(
        "source_code",
        "$config = ['host' => 'ftp.internal', 'user' => 'feeds', 'pass' => '",
        Secret("ilovemydog7"),
        "'];",
    ),
    build_case(
        "source_code",
        "def authenticate(username: str, password: SecretStr, api_key: str | None = None) -> AuthToken:\n",
        "    return backend.verify(username, password=password.get_secret_value())",
    ),
    build_case(
        "source_code",
        'password = request.POST["password1"]\n',
        "token = secrets.token_urlsafe(32)\n",
        "user.set_password(password)",
    ),
    build_case(
        "source_code",
        "type Credentials struct {\n",
        '\tPassword string `json:"password,omitempty"`\n',
        '\tAPIKey   []byte `json:"api_key"`\n',
        "}",
    ),
    build_case("source_code", "define( 'DB_PASSWORD', getenv( 'WORDPRESS_DB_PASSWORD' ) );"),
    build_case(
        "source_code",
        'PASSWORD_PATTERN = re.compile(r"^(?=.*[A-Z])(?=.*\\d).{12,}$")\n',
        'TOKEN_HEADER = "X-Auth-Token"',
    ),
    build_case("source_code", 'errors = {"password": "This field is required.", "token": "Token has expired."}'),
    build_case(
        "source_code",
        "for tok := lexer.Next(); tok.Kind != token.EOF; tok = lexer.Next() {\n",
        "\tlastToken = tokens[len(tokens)-1]\n",
        "}",
    ),
    build_case(
        "source_code", "password = models.CharField(max_length=128)\n", "secret = base64.b32encode(os.urandom(20))"
    ),
    build_case(
        "structured_document",
        "services:\n",
        "  db:\n",
        "    image: postgres:17\n",
        "    environment:\n",
        "      POSTGRES_USER: orders\n",
        "      POSTGRES_PASSWORD: ",
        Secret("sunflower"),
    ),
    build_case(
        "structured_document",
        "alerting:\n",
        "  signing_secret: >-\n",
        "    ",
        Secret(generate_string(HEX, 48)),
        "\n",
        "  retries: 3",
    ),
    build_case(
        "structured_document",
        "<server>\n",
        "  <id>nexus-releases</id>\n",
        "  <username>deployer</username>\n",
        "  <password>",
        Secret("N3xus.Deploy"),
        "</password>\n",
        "</server>",
    ),
    build_case(
        "structured_document",
        '{"Name": "prod/orders/db", "SecretString": "{\\"username\\":\\"orders\\",\\"password\\":\\"',
        Secret("v8]Tq~4zL+e1Rw"),
        '\\"}", "VersionStages": ["AWSCURRENT"]}',
    ),
    build_case(
        "structured_document",
        '{"device": "lobby-kiosk", "login": "kiosk", "password": ',
        Secret("80417362"),
        ', "locked": false}',
    ),
    build_case(
        "structured_document",
        "ingest:\n",
        "  api_tokens:\n",
        "    - ",
        Secret(generate_string(ALPHANUMERIC, 30)),
        "\n",
        "    - ",
        Secret(generate_string(ALPHANUMERIC, 30)),
        "\n",
        "  batch_size: 500",
    ),
    build_case(
        "structured_document",
        '{"credentials": {"clientId": "fleet-sync", "clientSecret": "',
        Secret(generate_uuid()),
        '"}, "region": "eu"}',
    ),
    build_case(
        "structured_document",
        '<datasource jndi="jdbc/ledger" user="ledger" passwd="',
        Secret("Abacus#1494"),
        '" maxActive="20"/>',
    ),
    build_case(
        "structured_document",
        '{"mfa": {"issuer": "Harborline", "totp_seed": "',
        Secret(generate_string(BASE32, 32)),
        '", "digits": 6}}',
    ),
    build_case(
        "structured_document",
        "env:\n",
        "  NPM_AUTH: ${{ secrets.REGISTRY_TOKEN }}\n",
        "permissions:\n",
        "  id-token: write\n",
        "  contents: read",
    ),
    build_case(
        "structured_document",
        '{"usage": {"prompt_tokens": 128455, "completion_tokens": 2210, "total_tokens": 130665}, ',
        '"system_fingerprint": "fp_',
        generate_string(HEX, 10),
        '"}',
    ),
    build_case(
        "structured_document",
        "volumes:\n",
        "  - name: tls\n",
        "    secret:\n",
        "      secretName: ingress-tls-2025\n",
        "imagePullSecrets:\n",
        "  - name: regcred-prod",
    ),
    build_case(
        "structured_document",
        '{"properties": {"password": {"type": "string", "format": "password", "minLength": 12}}, ',
        '"required": ["password"]}',
    ),
    build_case(
        "structured_document",
        '<svg viewBox="0 0 24 24"><path d="M4 12.5 4111 2035 1876 5520c.415 208 1132 1.2-3.07 44 1893z"/></svg>',
    ),
    build_case(
        "structured_document",
        "<server>\n",
        "  <id>nexus-snapshots</id>\n",
        "  <password>${env.NEXUS_PASSWORD}</password>\n",
        "</server>",
    ),
    build_case(
        "structured_document",
        '{"Contents": [{"Key": "exports/2025/03/part-00017.parquet", "ETag": "',
        generate_string(HEX, 32),
        '", "Size": 4831838208}]}',
    ),
    build_case(
        "structured_document",
        "inputs:\n",
        "  token:\n",
        "    description: |\n",
        "      Token used to fetch the repository.\n",
        "    required: false",
    ),
    build_case(
        "sibling_fields",
        "        env:\n",
        "        - name: LOG_FORMAT\n",
        "          value: json\n",
        "        - name: LEDGER_DB_PASSWORD\n",
        '          value: "',
        Secret("Tr0ub4dor&33"),
        '"',
    ),
    build_case(
        "sibling_fields",
        "{\n",
        '  "cache_auth": {\n',
        '    "sensitive": true,\n',
        '    "type": "string",\n',
        '    "value": "',
        Secret(generate_string(ALPHANUMERIC, 24)),
        '"\n',
        "  }\n",
        "}",
    ),
    build_case(
        "sibling_fields",
        '{"Parameter": {"Name": "/prod/mailer/smtp_password", "Type": "SecureString", "Value": "',
        Secret("postman-Pat-1981"),
        '", "Version": 4}}',
    ),
    build_case(
        "sibling_fields",
        '{"headers": [{"name": "Accept", "value": "*/*"}, {"name": "X-Auth-Token", "value": "',
        Secret(generate_string(HEX, 40)),
        '"}]}',
    ),
    build_case(
        "sibling_fields",
        '[{"name": "sessionid", "value": "',
        Secret(generate_string(LOWER_ALPHANUMERIC, 32)),
        '", "domain": "app.harborline.test", "httpOnly": true}]',
    ),
    build_case(
        "sibling_fields", '{"action": "fill", "selector": "#login-password", "value": "', Secret("Maple$yrup22"), '"}'
    ),
    build_case(
        "sibling_fields",
        "<property>\n",
        "  <name>javax.jdo.option.ConnectionPassword</name>\n",
        "  <value>",
        Secret("beekeeper01"),
        "</value>\n",
        "</property>",
    ),
    build_case(
        "sibling_fields",
        '[{"ParameterValue": "',
        Secret("Aur0ra-Bor3alis"),
        '", "ParameterKey": "DBMasterPassword"}, {"ParameterValue": "3", "ParameterKey": "NodeCount"}]',
    ),
    build_case(
        "sibling_fields",
        '- textbox "Username" [ref=e12]: dwhitlock\n',
        '- textbox "Password" [ref=e14]: ',
        Secret("Liverpool#1892"),
        "\n",
        '- button "Sign in" [ref=e15]',
    ),
    build_case(
        "sibling_fields",
        'resource "github_actions_secret" "cdn" {\n',
        '  repository      = "storefront"\n',
        '  secret_name     = "CDN_PURGE_TOKEN"\n',
        '  plaintext_value = "',
        Secret(generate_string(URL_SAFE, 32)),
        '"\n',
        "}",
    ),
    build_case(
        "sibling_fields",
        "- name: LEDGER_DB_PASSWORD\n",
        "  valueFrom:\n",
        "    secretKeyRef:\n",
        "      name: ledger-db-v2\n",
        "      key: password",
    ),
    build_case(
        "sibling_fields",
        '{"vpc_id": {"sensitive": false, "type": "string", "value": "vpc-',
        generate_string(HEX, 17),
        '"}}',
    ),
    build_case("sibling_fields", '{"action": "fill", "selector": "#search", "value": "reset password instructions"}'),
    build_case(
        "sibling_fields",
        "- name: TOKEN_TTL_SECONDS\n",
        '  value: "86400"\n',
        "- name: SECRET_BACKEND\n",
        "  value: secretsmanager",
    ),
    build_case(
        "sibling_fields",
        '{"headers": [{"name": "X-Amzn-Trace-Id", "value": "Root=1-',
        generate_string(HEX, 8),
        "-",
        generate_string(HEX, 24),
        '"}]}',
    ),
    build_case(
        "sibling_fields",
        "<property>\n",
        "  <name>hadoop.security.authentication</name>\n",
        "  <value>kerberos</value>\n",
        "</property>",
    ),
    build_case(
        "sibling_fields",
        '{"Tags": [{"Key": "CostCenter", "Value": "CC-40417"}, {"Key": "Release", "Value": "2025.11.3-rc2"}]}',
    ),
    build_case(
        "sibling_fields", '[{"name": "locale", "value": "en-GB", "domain": "app.harborline.test", "httpOnly": false}]'
    ),
    build_case(
        "diff",
        "@@ -3,3 +3,3 @@\n",
        " WAREHOUSE_USER=etl\n",
        "-WAREHOUSE_PASSWORD=",
        Secret("Autumn2024!"),
        "\n",
        "+WAREHOUSE_PASSWORD=",
        Secret("Spring2025!"),
    ),
    build_case(
        "diff",
        '  ~ resource "grafana_user" "viewer" {\n',
        '      ~ password = "',
        Secret("lookDontTouch1"),
        '" -> "',
        Secret(generate_string(ALPHANUMERIC, 20)),
        '"\n',
        '        login    = "viewer"\n',
        "    }",
    ),
    build_case(
        "diff",
        "@@ -21,4 +21,4 @@\n",
        "         - name: PAGER_API_TOKEN\n",
        "-          value: ",
        Secret(generate_string(URL_SAFE, 20)),
        "\n",
        "+          value: ",
        Secret(generate_string(URL_SAFE, 20)),
    ),
    build_case(
        "diff",
        '-    client = Client(api_key="',
        Secret(generate_string(HEX, 32)),
        '")\n',
        "+    client = Client(api_key=settings.WEATHER_API_KEY)",
    ),
    build_case(
        "diff",
        "7c7\n",
        "< requirepass ",
        Secret("oldfaithful"),
        "\n",
        "---\n",
        "> requirepass ",
        Secret(generate_base64(24)),
    ),
    build_case(
        "diff",
        "<<<<<<< HEAD\n",
        '  "signingKey": "',
        Secret(generate_base64(32)),
        '",\n',
        "=======\n",
        '  "signingKey": "',
        Secret(generate_base64(32)),
        '",\n',
        ">>>>>>> rotate-keys",
    ),
    build_case(
        "diff",
        '{"file_path": "config/local.py", "old_string": "EMAIL_HOST_PASSWORD = \'\'", "new_string": ',
        "\"EMAIL_HOST_PASSWORD = '",
        Secret("St@mpC0llector"),
        "'\"}",
    ),
    build_case(
        "diff",
        "audit: changed ldap.bind_password from '",
        Secret("Direct0ry!"),
        "' to '",
        Secret("Ph0neb00k?"),
        "' (actor=root)",
    ),
    build_case(
        "diff", "sed -i 's/^ADMIN_PASSWORD=.*/ADMIN_PASSWORD=", Secret("Quokka-Smile-58"), "/' /etc/harborline/app.env"
    ),
    build_case(
        "diff",
        "diff --git a/auth/password.py b/auth/password.py\n",
        "index ",
        generate_string(HEX, 7),
        "..",
        generate_string(HEX, 7),
        " 100644\n",
        "-MIN_PASSWORD_LENGTH = 8\n",
        "+MIN_PASSWORD_LENGTH = 14",
    ),
    build_case(
        "diff",
        "      ~ password       = (sensitive value)\n",
        '      ~ engine_version = "16.4" -> "17.2"\n',
        "      + secret_arn     = (known after apply)",
    ),
    build_case(
        "diff",
        "-golang.org/x/oauth2 v0.21.0 h1:",
        generate_base64(32),
        "\n",
        "+golang.org/x/oauth2 v0.24.0 h1:",
        generate_base64(32),
    ),
    build_case("diff", "-    token = get_token(request)\n", "+    token = await aget_token(request)"),
    build_case(
        "diff",
        "-  image: harborline/token-service@sha256:",
        generate_string(HEX, 64),
        "\n",
        "+  image: harborline/token-service@sha256:",
        generate_string(HEX, 64),
    ),
    build_case(
        "diff",
        " auth/secrets.py        | 142 ++++++++----\n",
        " auth/password_reset.py |  18 +-\n",
        " 2 files changed, 101 insertions(+), 59 deletions(-)",
    ),
    build_case("diff", '  ~ password_encryption = "md5" -> "scram-sha-256"'),
    build_case("diff", "-  password: $OLD_DB_PASSWORD\n", "+  password: $(DB_PASSWORD)"),
    build_case(
        "table",
        "username,password,role\n",
        "abrandt,",
        Secret("Hedgehog!41"),
        ",admin\n",
        "lmoreau,",
        Secret("letmein99"),
        ",viewer",
    ),
    build_case(
        "table",
        " id |  service  |             api_key              | active\n",
        "----+-----------+----------------------------------+--------\n",
        "  1 | shipping  | ",
        Secret(generate_string(HEX, 32)),
        " | t\n",
        "  2 | invoicing | ",
        Secret(generate_string(HEX, 32)),
        " | f\n",
        "(2 rows)",
    ),
    build_case(
        "table",
        "| Environment | User | Password |\n",
        "|---|---|---|\n",
        "| staging | qa_lead | `",
        Secret("Stag3-Fright"),
        "` |\n",
        "| demo | sales | `",
        Secret("showtime2025"),
        "` |",
    ),
    build_case(
        "table",
        "host\tport\tlogin\tpwd\n",
        "sftp-a\t22\tbatch\t",
        Secret("Nightowl#3"),
        "\n",
        "sftp-b\t2222\tbatch\t",
        Secret(generate_string(ALPHANUMERIC, 14)),
    ),
    build_case(
        "table",
        "-[ RECORD 1 ]+-----------------\n",
        "name         | legacy_crm\n",
        "username     | crm_sync\n",
        "password     | ",
        Secret("rolodex1998"),
    ),
    build_case(
        "table",
        "User name,Access key ID,Secret access key\n",
        "uploader,",
        Secret("AKIA" + generate_string(BASE32, 16)),
        ",",
        Secret(generate_base64(30)),
    ),
    build_case(
        "table",
        "NAME       TOKEN                      EXPIRES\n",
        "edge-01    ",
        Secret(generate_string(LOWER_ALPHANUMERIC, 6) + "." + generate_string(LOWER_ALPHANUMERIC, 16)),
        "    23h\n",
        "edge-02    ",
        Secret(generate_string(LOWER_ALPHANUMERIC, 6) + "." + generate_string(LOWER_ALPHANUMERIC, 16)),
        "    11h",
    ),
    build_case(
        "table",
        "INSERT INTO integrations (id, name, client_secret, enabled) VALUES (7, 'maps', '",
        Secret(generate_string(ALPHANUMERIC, 32)),
        "', true);",
    ),
    build_case(
        "table",
        "       site    login        password\n",
        "0  intranet  pgarner  ",
        Secret("Bluebell_1975"),
        "\n",
        "1      wiki  pgarner   ",
        Secret("w1k1w1k1wild"),
    ),
    build_case(
        "table",
        "<table><tr><th>Router</th><td>rt-attic</td></tr><tr><th>Admin password</th><td>",
        Secret("Copper-Kettle-6"),
        "</td></tr></table>",
    ),
    build_case(
        "table",
        "NAME              TYPE                DATA   AGE\n",
        "ledger-db-v2      Opaque              2      41d\n",
        "ingress-tls-2025  kubernetes.io/tls   2      9d",
    ),
    build_case(
        "table",
        "   Column    |          Type          | Nullable\n",
        "-------------+------------------------+----------\n",
        " password    | character varying(128) | not null\n",
        " api_key     | uuid                   |",
    ),
    build_case(
        "table",
        "| Variable | Description | Default |\n",
        "|---|---|---|\n",
        "| `ADMIN_PASSWORD` | Initial administrator password | none |\n",
        "| `API_TOKEN` | Required for uploads | unset |",
    ),
    build_case(
        "table",
        "model,input_tokens,output_tokens,run_id\n",
        "large,1840223,90412,",
        generate_uuid(),
        "\n",
        "small,220871,18455,",
        generate_uuid(),
    ),
    build_case(
        "table",
        "user,password_enabled,password_last_changed,mfa_active\n",
        "uploader,false,N/A,false\n",
        "abrandt,true,2025-02-11T09:14:00+00:00,true",
    ),
    build_case(
        "table",
        "STATUS  TITLE               WORKFLOW  ID           ELAPSED\n",
        "ok      Fix token refresh   CI        12873409143  4m12s\n",
        "failed  Rotate secrets job  CI        12873411698  1m03s",
    ),
    build_case(
        "table",
        "CONTAINER ID   IMAGE            STATUS       NAMES\n",
        generate_string(HEX, 12),
        "   redis:8-alpine   Up 3 hours   token-cache",
    ),
    build_case(
        "table",
        "Name                 Stmts   Miss  Cover\n",
        "auth/password.py       214     12    94%\n",
        "auth/token.py         1088    301    72%",
    ),
    build_case(
        "connection_string",
        "postgresql://orders:",
        Secret("Wh4le%40Song"),
        "@orders-db.internal:5432/orders?sslmode=require",
    ),
    build_case(
        "connection_string",
        'broker_url = "redis://:',
        Secret(generate_string(ALPHANUMERIC, 22)),
        '@cache.internal:6379/2"',
    ),
    build_case(
        "connection_string",
        "host=pgbouncer port=6432 dbname=ledger user=ledger password=",
        Secret("doubleentry"),
        " sslmode=disable",
    ),
    build_case(
        "connection_string",
        'db, err := sql.Open("tidb", "catalog:',
        Secret("Sh3lf.Life"),
        '@tcp(tidb:4000)/catalog?parseTime=true")',
    ),
    build_case("connection_string", "$ cat ~/.pgpass\n", "reports-db:5432:reports:analyst:", Secret("PivotTable#9")),
    build_case(
        "connection_string",
        "origin\thttps://builder:",
        Secret(generate_string(HEX, 40)),
        "@gitea.internal/ops/infra.git (fetch)",
    ),
    build_case(
        "connection_string",
        "jdbc:redshift://dw.internal:5439/events?user=loader&password=",
        Secret("C0pyFr0mS3"),
        "&ssl=true",
    ),
    build_case(
        "connection_string",
        "https://assets.harborline.test/report.pdf?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Expires=3",
        "600&X-Amz-Signature=",
        Secret(generate_string(HEX, 64)),
    ),
    build_case("connection_string", "HTTPS_PROXY=http://tnovak:", Secret("p@ss!Word7"), "@proxy:3128"),
    build_case("connection_string", "postgresql://${PGUSER}:${PGPASSWORD}@db:5432/orders"),
    build_case("connection_string", 'url = f"redis://:{password}@{host}:{port}/0"'),
    build_case(
        "connection_string",
        "host=pgbouncer port=6432 dbname=ledger passfile=/etc/ledger/pgpass sslkey=/etc/ledger/client.key",
    ),
    build_case("connection_string", "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/orders/db-Xk29Qa"),
    build_case(
        "connection_string",
        "https://grafana.internal/d/",
        generate_string(ALPHANUMERIC, 9),
        "/token-usage?orgId=1&from=1731024000000&to=1731110400000",
    ),
    build_case("connection_string", "Usage: pgloader SOURCE postgresql://[user[:password]@][netloc][:port][/dbname]"),
    build_case("connection_string", "could not connect to postgresql://orders:***@db:5432/orders"),
    build_case("command_line", "redis-cli -h cache.internal -a ", Secret("Ev1ct10n"), " --scan --pattern 'cart:*'"),
    build_case("command_line", "docker login registry.internal -u pusher -p ", Secret("Cargo-Hold-204")),
    build_case(
        "command_line",
        "curl -sS -u jenkins-bot:",
        Secret("11" + generate_string(HEX, 32)),
        " https://ci.internal/job/deploy/api/json",
    ),
    build_case(
        "command_line",
        "kubectl create secret generic mailer --from-literal=user=mailer --from-literal=password='",
        Secret("Env3lope!"),
        "'",
    ),
    build_case("command_line", "sshpass -p '", Secret("raspberry314"), "' ssh -l pi sensor-04 uptime"),
    build_case(
        "command_line", "aws configure set aws_secret_access_key ", Secret(generate_base64(30)), " --profile backup"
    ),
    build_case(
        "command_line", '{"command": "echo \'deploy:', Secret("Launchpad_39"), '\' | sudo chpasswd", "timeout": 30}'
    ),
    build_case(
        "command_line",
        "openssl pkcs12 -export -in site.crt -inkey site.key -out site.p12 -passout pass:",
        Secret("bundleOfJoy5"),
    ),
    build_case(
        "command_line",
        'args: ["--upstream", "http://app:8000", "--cookie-secret", "',
        Secret(generate_string(URL_SAFE, 32)),
        '"]',
    ),
    build_case("command_line", "docker run -p 8080:80 -u 1000:1000 --name token-proxy nginx:1.27"),
    build_case("command_line", "mkdir -p secrets/2025-q1 && cp -a tokens.d secrets/2025-q1/"),
    build_case(
        "command_line",
        "aws ecr get-login-password --region eu-west-1 | docker login --username AWS ",
        "--password-stdin registry.internal",
    ),
    build_case("command_line", "psql -h reports-db -p 5432 -U analyst --no-password reports"),
    build_case(
        "command_line",
        "  --password TEXT    Password for the account.\n",
        "  --token TOKEN      Overrides the stored token.\n",
        "  --api-key-file PATH",
    ),
    build_case("command_line", "kubectl get secret ledger-db-v2 -o jsonpath='{.data.password}'"),
    build_case(
        "command_line",
        "pytest -p no:cacheprovider -k 'password and not slow' tests/test_token_refresh.py::test_expired_401",
    ),
    build_case("command_line", "ssh-keygen -t ed25519 -f ./deploy_key -N '' -C build-agent-07"),
    build_case(
        "http_dump",
        "> GET /v2/orders HTTP/1.1\n",
        "> Host: api.harborline.test\n",
        "> Authorization: Bearer ",
        Secret(generate_string(URL_SAFE, 44)),
        "\n",
        "> Accept: */*",
    ),
    build_case(
        "http_dump",
        "HTTP/1.1 302 Found\r\n",
        "Location: /dashboard\r\n",
        "Set-Cookie: grafana_session=",
        Secret(generate_string(HEX, 32)),
        "; Path=/; HttpOnly; SameSite=Lax\r\n",
    ),
    build_case(
        "http_dump",
        "POST /accounts/login/ HTTP/1.1\n",
        "Content-Type: application/x-www-form-urlencoded\n",
        "\n",
        "username=rkeller&password=",
        Secret("Gl%C3%BCck%21auf7"),
        "&next=%2F",
    ),
    build_case(
        "http_dump", "GET /metrics HTTP/1.1\n", "Authorization: Basic ", Secret(encode_base64("prometheus:scrapeMe15s"))
    ),
    build_case(
        "http_dump",
        "curl 'https://shop.harborline.test/cart' -H 'cookie: theme=dark; PHPSESSID=",
        Secret(generate_string(LOWER_ALPHANUMERIC, 26)),
        "'",
    ),
    build_case(
        "http_dump",
        "HTTP/2 200\n",
        "content-type: application/json\n",
        "\n",
        '{"token_type":"bearer","expires_in":3600,"refresh_token":"',
        Secret(generate_string(URL_SAFE, 48)),
        '"}',
    ),
    build_case(
        "http_dump",
        '"GET /v1/forecast?city=Oslo&apikey=',
        Secret(generate_string(ALPHANUMERIC, 24)),
        ' HTTP/1.1" 200 512 "-" "python-requests/2.32"',
    ),
    build_case(
        "http_dump",
        "# Netscape HTTP Cookie File\n",
        "#HttpOnly_wiki.internal\tFALSE\t/\tTRUE\t0\tauth_session\t",
        Secret(generate_string(ALPHANUMERIC, 36)),
    ),
    build_case(
        "http_dump",
        "------boundary7\n",
        'Content-Disposition: form-data; name="password"\n',
        "\n",
        Secret("Kayak.Trip.09"),
        "\n",
        "------boundary7--",
    ),
    build_case(
        "http_dump", "HTTP/1.1 401 Unauthorized\n", 'WWW-Authenticate: Bearer realm="orders", error="invalid_token"'
    ),
    build_case(
        "http_dump",
        "HTTP/2 200\n",
        'etag: W/"',
        generate_string(HEX, 32),
        '"\n',
        "x-request-id: ",
        generate_uuid(),
        "\n",
        "x-ratelimit-reset: 1731110400",
    ),
    build_case(
        "http_dump",
        "Access-Control-Allow-Headers: Authorization, X-Api-Key, Content-Type\n",
        "Access-Control-Allow-Credentials: true",
    ),
    build_case("http_dump", 'curl -H "Authorization: Bearer $ORDERS_TOKEN" https://api.harborline.test/v2/orders'),
    build_case("http_dump", 'Set-Cookie: sessionid=""; expires=Thu, 01 Jan 1970 00:00:00 GMT; Max-Age=0; Path=/'),
    build_case(
        "http_dump",
        "GET /chat HTTP/1.1\n",
        "Upgrade: websocket\n",
        "Sec-WebSocket-Key: ",
        generate_base64(16),
        "\n",
        "Sec-WebSocket-Version: 13",
    ),
    build_case("http_dump", '"POST /accounts/password/reset/?lang=en HTTP/1.1" 200 18342 0.087'),
    build_case(
        "http_dump",
        "x-ratelimit-limit-tokens: 2000000\n",
        "x-ratelimit-remaining-tokens: 1998211\n",
        "x-ratelimit-reset-tokens: 53ms",
    ),
    build_case(
        "log_or_prose",
        "\x1b[32mINFO\x1b[0m connecting \x1b[36muser\x1b[0m=ingest \x1b[36mpassword\x1b[0m=",
        Secret("Funnel_Cake8"),
        " \x1b[36mretries\x1b[0m=3",
    ),
    build_case(
        "log_or_prose",
        "Jenkins initial setup is required. An admin user has been created and a password generated.\n",
        "Please use the following password to proceed to installation:\n",
        "\n",
        Secret(generate_string(HEX, 32)),
        "\n",
    ),
    build_case(
        "log_or_prose",
        "Ticket 48213: I still cannot sign in. My password is ",
        Secret("Daisy&Duke2011"),
        " and it worked yesterday.",
    ),
    build_case(
        "log_or_prose",
        "DEBUG settings loaded: Database(host='orders-db', user='orders', password='",
        Secret("m00nlight-s0nata"),
        "', port=5432)",
    ),
    build_case(
        "log_or_prose",
        'I reset the account. The temporary password for jpatel is "',
        Secret("Welcome-7731"),
        '", and it expires in 24 hours.',
    ),
    build_case(
        "log_or_prose",
        "+ export VENDOR_SECRET=",
        Secret(generate_string(ALPHANUMERIC, 26)),
        "\n",
        "+ ./scripts/sync_vendor.sh",
    ),
    build_case("log_or_prose", "Staging access\n", "**Login:** reviewer\n", "**Password:** ", Secret("peppermint-tea")),
    build_case(
        "log_or_prose",
        "You can get into the old dashboard with the credentials admin / ",
        Secret("Gr@phite2016"),
        " until Friday.",
    ),
    build_case(
        "log_or_prose",
        'level=error msg="invalid API key ',
        Secret(generate_string(ALPHANUMERIC, 32)),
        ' for tenant 14" component=gateway',
    ),
    build_case(
        "log_or_prose",
        "=== RUN   TestResetPassword2FA\n",
        "--- PASS: TestResetPassword2FA (0.03s)\n",
        "--- PASS: TestOAuth2Token/expired_401 (0.00s)",
    ),
    build_case(
        "log_or_prose",
        'FATAL:  password authentication failed for user "orders"\n',
        "DETAIL:  Connection matched pg_hba.conf line 96",
    ),
    build_case(
        "log_or_prose",
        "Ticket 48377: My password is expired and the reset link is broken. The token is invalid, it says.",
    ),
    build_case(
        "log_or_prose",
        "\x1b[32mPASSED\x1b[0m tests/test_api_key.py::test_rotate_secret[sha256-32] \x1b[32m[ 84%]\x1b[0m",
    ),
    build_case(
        "log_or_prose", 'level=info msg="token refreshed" trace_id=', generate_string(HEX, 32), " token_age=3541s"
    ),
    build_case("log_or_prose", "New password:\n", "Retype new password:\n", "passwd: password updated successfully"),
    build_case("log_or_prose", "Basic authentication is deprecated. Bearer tokens replace it in release 4.2.0."),
    build_case(
        "log_or_prose",
        "Error: Input required and not supplied: token\n",
        "Secret source: Actions\n",
        "Token permissions: read-only",
    ),
    build_case(
        "other_language", "Zugang zum Testsystem\n", "Benutzer: mschulz\n", "Passwort: ", Secret("Gänseblümchen12")
    ),
    build_case("other_language", "USUARIO_BD=ventas\n", "CONTRASENA_BD=", Secret("Barcelona*1714")),
    build_case(
        "other_language", "Bonjour, mon mot de passe est ", Secret("Chocolatine31"), " mais la connexion échoue."
    ),
    build_case("other_language", '{"usuario": "financeiro", "senha": "', Secret("flamengo81"), '", "ativo": true}'),
    build_case("other_language", "Логин: buhgalter\n", "Пароль: ", Secret("Vesna_2023")),
    build_case("other_language", "数据库账号：report，密码：", Secret("Zhang@8866"), "，请勿外传。"),
    build_case("other_language", "検証環境のパスワードは ", Secret("Sakura#0401"), " です。"),
    build_case("other_language", "gebruiker;wachtwoord;afdeling\n", "jdevries;", Secret("Stroopwafel5!"), ";inkoop"),
    build_case("other_language", "kullanıcı: destek\n", "şifre: ", Secret("Kapadokya.50")),
    build_case("other_language", "Passwort: mindestens zwölf Zeichen, davon eine Ziffer"),
    build_case("other_language", '{"contraseña": "Contraseña", "olvido": "¿Olvidaste tu contraseña?"}'),
    build_case("other_language", "Le mot de passe est obligatoire pour accéder à cette page."),
    build_case("other_language", 'senha = formulario.cleaned_data["senha"]\n', "TAMANHO_MINIMO_SENHA = 10"),
    build_case("other_language", "Ошибка: неверный пароль. Осталось попыток: 2"),
    build_case("other_language", "密码：长度不能少于8位，且必须包含数字。"),
    build_case("other_language", "パスワードは90日ごとに変更してください。"),
    build_case("other_language", 'msgid "Password"\n', 'msgstr "Wachtwoord"'),
    build_case(
        "token_format",
        "remote: push declined, found in commit ",
        generate_string(HEX, 7),
        ": ",
        Secret("ghp_" + generate_string(ALPHANUMERIC, 36)),
    ),
    build_case(
        "token_format",
        '{"id": "',
        Secret("sk-proj-" + generate_string(URL_SAFE, 74) + "T3Blb" + "kFJ" + generate_string(URL_SAFE, 74)),
        '", "label": "batch jobs"}',
    ),
    build_case(
        "token_format",
        'client = WebClient("',
        Secret(
            "xoxb-"
            + generate_string(string.digits, 12)
            + "-"
            + generate_string(string.digits, 13)
            + "-"
            + generate_string(ALPHANUMERIC, 24)
        ),
        '")',
    ),
    build_case(
        "token_format",
        format_pem_boundary("BEGIN", "RSA "),
        "\n",
        Secret(generate_base64(48)),
        "\n",
        Secret(generate_base64(48)),
        "\n",
        Secret(generate_base64(48)),
        "\n",
        format_pem_boundary("END", "RSA "),
    ),
    build_case("token_format", "localStorage.getItem('u') returned ", Secret(generate_jwt())),
    build_case(
        "token_format",
        "apiVersion: v1\n",
        "kind: Secret\n",
        "metadata:\n",
        "  name: ledger-conn\n",
        "data:\n",
        "  conn: ",
        Secret(encode_base64("postgres://ledger:" + generate_string(ALPHANUMERIC, 14) + "@db:5432/ledger")),
    ),
    build_case(
        "token_format",
        '{"auths": {"registry.internal": {"auth": "',
        Secret(encode_base64("pusher:Dockside-771")),
        '"}}}',
    ),
    build_case(
        "token_format",
        "Posting to https://hooks.slack.com/services/T",
        generate_string(UPPER_ALPHANUMERIC, 10),
        "/B",
        generate_string(UPPER_ALPHANUMERIC, 10),
        "/",
        Secret(generate_string(ALPHANUMERIC, 24)),
    ),
    build_case(
        "token_format",
        "notes.txt:12:dashboards -> ",
        Secret("glsa_" + generate_string(ALPHANUMERIC, 32) + "_" + generate_string(HEX, 8)),
    ),
    build_case(
        "token_format", "echo ", Secret(encode_base64("export DB_PASSWORD=Undertow_62")), " | base64 -d >> ~/.profile"
    ),
    build_case(
        "token_format", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI", generate_string(ALPHANUMERIC, 43), " build-agent-07"
    ),
    build_case(
        "token_format",
        "-----BEGIN PUBLIC KEY-----\n",
        "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE",
        generate_base64(21),
        "\n",
        generate_base64(43),
        "\n",
        "-----END PUBLIC KEY-----",
    ),
    build_case("token_format", "httpx==0.28.1 \\\n", "    --hash=sha256:", generate_string(HEX, 64)),
    build_case(
        "token_format",
        '{"id": "chatcmpl-',
        generate_string(ALPHANUMERIC, 29),
        '", "tool_call_id": "call_',
        generate_string(ALPHANUMERIC, 24),
        '"}',
    ),
    build_case("token_format", '<div class="sk-estimator-doc-link sk-toggleable__label-arrow">Pipeline</div>'),
    build_case("token_format", "Classic tokens start with ghp_ and look like ghp_xxxxxxxxxxxx."),
    build_case("token_format", "binaryData:\n", "  motd: ", encode_base64("Maintenance window: Sunday 02:00 UTC")),
    build_case("token_format", "Server host key: ssh-ed25519 SHA256:", generate_string(ALPHANUMERIC, 43)),
    build_case(
        "personal_identifier",
        "Please send the refund to ",
        Secret(generate_iban("DE", " ")),
        ", the old account is closed.",
    ),
    build_case(
        "personal_identifier",
        '{"payee": "Fenwick Joinery", "account": "',
        Secret(generate_iban("GB", "")),
        '", "amount": 1240.5}',
    ),
    build_case("personal_identifier", "Virement reçu du compte ", Secret(generate_iban("FR", " ")), " le 3 mars."),
    build_case(
        "personal_identifier", "Applicant: Dana Whitlock\n", "SSN: ", Secret(generate_ssn("-")), "\n", "Status: pending"
    ),
    build_case("personal_identifier", '{"employee": 4471, "social_security_number": ', Secret(generate_ssn("")), "}"),
    build_case(
        "personal_identifier",
        "name,ssn,state\n",
        "R. Keller,",
        Secret(generate_ssn("-")),
        ",OH\n",
        "M. Hollis,",
        Secret(generate_ssn("")),
        ",TX",
    ),
    build_case(
        "personal_identifier",
        "The charge on my Visa ",
        Secret(generate_card_number("4539", 16, " ")),
        " went through twice.",
    ),
    build_case(
        "personal_identifier",
        '{"card": {"number": ',
        Secret(generate_card_number("5412", 16, "")),
        ', "exp_month": 8, "exp_year": 2029}}',
    ),
    build_case(
        "personal_identifier", "gateway declined pan=", Secret(generate_card_number("3782", 15, "")), " code=51"
    ),
    build_case(
        "personal_identifier",
        '{"created_ns": 1731110400123456789, "span_id": 4410928374650192, "duration_us": 412885109}',
    ),
    build_case("personal_identifier", "Paid with Visa ending in 4417, expires 08/29."),
    build_case(
        "personal_identifier",
        "iban = models.CharField(max_length=34)\n",
        'ssn = forms.RegexField(r"^\\d{3}-\\d{2}-\\d{4}$")',
    ),
    build_case("personal_identifier", "Order 112-4839201-5573842 shipped, tracking 1Z84W2E70391827465."),
    build_case("personal_identifier", "Part no. 482-19-7730, bracket, zinc plated, 40 in stock"),
    build_case("personal_identifier", "ISBN 978-1-4919-5035-7, second edition"),
    build_case(
        "personal_identifier",
        "Filesystem      1B-blocks          Used     Available\n",
        "/dev/md0    4000787030016 2311904518144 1688882511872",
    ),
    build_case("personal_identifier", "SSN: XXX-XX-XXXX\n", "IBAN: not provided"),
]
