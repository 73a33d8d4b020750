"""Blind evaluation set C for a masker of secrets and personal data.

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

RANDOM = random.Random(63031)
ALPHANUMERIC = string.ascii_letters + string.digits
LOWER_ALPHANUMERIC = string.ascii_lowercase + string.digits
UPPER_ALPHANUMERIC = string.ascii_uppercase + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"
UPPER_HEX = HEX.upper()
BASE32 = string.ascii_uppercase + "234567"
# Country code: (BBAN prefix, count of random digits, national check digit function or None).
BBAN_FORMATS = {
    "CH": ("00762", 12, None),
    "LU": ("001", 13, None),
    "PT": ("0035", 15, lambda number: 98 - number * 100 % 97),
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
        "NODE_ENV=production\n",
        "MONGO_HOST=trips-db\n",
        "MONGO_PASSWORD_EU=",
        Secret("Primrose#2016"),
        "\n",
        "MONGO_REPLICA_SET=rs0",
    ),
    build_case(
        "assignment",
        "ADMIN_TOKENS=",
        Secret(generate_string(URL_SAFE, 26)),
        ";",
        Secret(generate_string(URL_SAFE, 26)),
        "\n",
        "ADMIN_PORT=9443",
    ),
    build_case("assignment", "[6001]\n", "type=auth\n", "username=6001\n", "password=", Secret("marmaladetoast")),
    build_case(
        "assignment",
        'declare -x CONFLUENCE_SPACE="OPS"\n',
        'declare -x CONFLUENCE_PAT="',
        Secret(generate_base64(33)),
        '"',
    ),
    build_case(
        "assignment",
        "registry=https://packages.tidewell.test/\n",
        "//packages.tidewell.test/:_authToken=",
        Secret(generate_uuid()),
    ),
    build_case(
        "assignment",
        "# gradle.properties\n",
        "org.gradle.caching=true\n",
        "RELEASE_STORE_PW=",
        Secret("b5%Ym]3c|Ds8?Fe"),
    ),
    build_case(
        "assignment",
        "./conf/application-uat.properties:17:spring.datasource.password=",
        Secret("monkey2468"),
        "\n",
        "./conf/application-uat.properties:18:spring.jpa.show-sql=false",
    ),
    build_case(
        "assignment", "BORG_REPO=/srv/borg\n", 'export BORG_PASSPHRASE="', Secret("walnut ferry candle thirteen"), '"'
    ),
    build_case(
        "assignment",
        'datacenter = "ams1"\n',
        'gossip_encryption_key = "',
        Secret(generate_base64(32)),
        '"\n',
        "server = true",
    ),
    build_case(
        "assignment",
        'JAVA_OPTS="-Xmx2g -Djavax.net.ssl.keyStorePassword=',
        Secret("k3y-r1ng9"),
        ' -Dfile.encoding=UTF-8"',
    ),
    build_case(
        "assignment",
        "security.password.history-size=5\n",
        "security.password.encoder=bcrypt\n",
        "security.token.validity-seconds=43200",
    ),
    build_case(
        "assignment",
        "ELASTIC_PASSWORD_FILE=/usr/share/elasticsearch/config/bootstrap.txt\n",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/trips-sa.json",
    ),
    build_case("assignment", "spring.datasource.password=${ORACLE_PASSWORD}\n", "mapbox.token=@mapbox.token@"),
    build_case(
        "assignment",
        "COMPASS_HOME=/opt/compass-1.45\n",
        "XAUTHORITY=/run/user/1000/.Xauthority\n",
        "TOKENIZERS_PARALLELISM=false",
    ),
    build_case(
        "assignment",
        "CIRCLE_BUILD_NUM=6170438\n",
        "CIRCLE_SHA1=",
        generate_string(HEX, 40),
        "\n",
        "CIRCLE_WORKFLOW_ID=",
        generate_uuid(),
    ),
    build_case(
        "assignment", "# .env.template\n", "SENDGRID_API_KEY=[insert key here]\n", "SESSION_SECRET=\n", "REGION=ams"
    ),
    build_case(
        "assignment",
        "[versions]\n",
        'spring-security-oauth2 = "6.4.3"\n',
        'nimbus-token = "10.0.2"\n',
        'password4j = "1.8.2"',
    ),
    build_case(
        "assignment",
        "key.serializer=org.apache.kafka.common.serialization.StringSerializer\n",
        "sasl.oauthbearer.token.endpoint.url=https://id.tidewell.test/token",
    ),
    build_case(
        "space_separated",
        "poll imap.tidewell.test protocol IMAP\n",
        '  user "bookings" password "',
        Secret("Inb0xZer0"),
        '" ssl',
    ),
    build_case(
        "space_separated",
        "<VirtualHost *:443>\n",
        "  SetEnv FARES_API_TOKEN ",
        Secret(generate_string(ALPHANUMERIC, 30)),
        "\n",
        "</VirtualHost>",
    ),
    build_case(
        "space_separated",
        'AuthLDAPBindDN "cn=httpd,ou=services"\n',
        "AuthLDAPBindPassword ",
        Secret("green-anchor-905"),
    ),
    build_case(
        "space_separated",
        "tls {\n",
        "    dns cloudflare {\n",
        "        api_token ",
        Secret(generate_string(URL_SAFE, 40)),
        "\n",
        "    }\n",
        "}",
    ),
    build_case("space_separated", 'ALTER USER fares IDENTIFIED BY "', Secret("T1cket$Booth"), '" ACCOUNT UNLOCK;'),
    build_case(
        "space_separated", "Username    cntlm-svc\n", "Domain      TIDEWELL\n", "Password    ", Secret("Tunn3lRat")
    ),
    build_case(
        "space_separated",
        "config system admin\n",
        '    edit "noc"\n',
        "        set password ",
        Secret("F1rewall.Ams"),
        "\n",
        "    next",
    ),
    build_case(
        "space_separated",
        "[OUTPUT]\n",
        "    Name        es\n",
        "    HTTP_User   shipper\n",
        "    HTTP_Passwd ",
        Secret(generate_string(ALPHANUMERIC, 20)),
    ),
    build_case("space_separated", "a1 LOGIN bookings ", Secret("Seagull!58"), "\n", "a1 OK Logged in"),
    build_case("space_separated", "AuthType Basic\n", "AuthUserFile /etc/httpd/.htpasswd\n", "ServerTokens Prod"),
    build_case(
        "space_separated", "client\n", "auth-user-pass /etc/openvpn/login.conf\n", "auth SHA256\n", "key-direction 1"
    ),
    build_case("space_separated", "header_up X-Api-Key {env.FARES_KEY}\n", "api_token {$CF_API_TOKEN}"),
    build_case("space_separated", "ALTER PROFILE app_users LIMIT PASSWORD_LIFE_TIME 180 PASSWORD_REUSE_MAX 10;"),
    build_case(
        "space_separated",
        "     18422 src/auth/password.ts\n",
        "   2041938117 data/tokens.ndjson\n",
        "   2041956539 total",
    ),
    build_case("space_separated", "message Login {\n", "  string password = 2;\n", "  bytes refresh_token = 3;\n", "}"),
    build_case(
        "space_separated",
        "* Getting comeonin (Hex package)\n",
        "  secret_sauce 1.4.0\n",
        "  token_bucket 0.3.2\n",
        "  passwordless_auth 0.3.0",
    ),
    build_case(
        "source_code",
        'Connection connection = DriverManager.getConnection(url, "fares", "',
        Secret("Sch3ma&Owner"),
        '");',
    ),
    build_case("source_code", "await client.bind('cn=sync,ou=services', '", Secret("tide-Table-4"), "');"),
    build_case(
        "source_code",
        "const jwtSecret = process.env.JWT_SECRET ?? '",
        Secret(
            generate_string(ALPHANUMERIC, 16)
            + "$"
            + generate_string(ALPHANUMERIC, 10)
            + "*"
            + generate_string(ALPHANUMERIC, 12)
        ),
        "';",
    ),
    build_case(
        "source_code",
        'val request = builder.header("Authorization", Credentials.basic("timetable", "',
        Secret("onschedule24"),
        '")).build()',
    ),
    build_case(
        "source_code",
        'private static final char[] KEYSTORE_PASSWORD = "',
        Secret(generate_string(URL_SAFE, 22)),
        '".toCharArray();',
    ),
    build_case(
        "source_code", 'db.createUser({ user: "trips", pwd: "', Secret("Sh4rd^Key"), '", roles: ["readWrite"] })'
    ),
    build_case("source_code", 'props.put("schema.registry.api.secret", "', Secret(generate_base64(48)), '");'),
    build_case(
        "source_code",
        "cy.get('[data-cy=username]').type('svandenberg');\n",
        "cy.get('[data-cy=password]').type('",
        Secret("Tulip&Clog6"),
        "');",
    ),
    build_case(
        "source_code",
        "config :tidewell, Tidewell.Mailer,\n",
        '  relay: "smtp.internal",\n',
        "  password: ~s(",
        Secret("mycatfelix3"),
        ")",
    ),
    build_case("source_code", "interface LoginForm { password: string; apiKey?: ApiKey; token: Promise<JwtPayload> }"),
    build_case(
        "source_code",
        "const { password, token: resetToken } = req.body;\n",
        "const passwordHash = await bcrypt.hash(password, 12);",
    ),
    build_case(
        "source_code",
        '@Value("${fares.api.secret}")\n',
        "private String apiSecret;\n",
        "this.password = Objects.requireNonNull(password);",
    ),
    build_case("source_code", 'secret_key_base = System.fetch_env!("SECRET_KEY_BASE")'),
    build_case(
        "source_code",
        "export const TOKEN_STORAGE_KEY = 'tidewell.auth.v2';\n",
        "export const RESET_PASSWORD = 'auth/RESET_PASSWORD';",
    ),
    build_case("source_code", "const labels = { password: 'Choose a password', apiKey: 'API key (optional)' };"),
    build_case("source_code", "while (token != JsonToken.END_OBJECT) {\n", "    token = parser.nextToken();\n", "}"),
    build_case(
        "source_code", "password: z.string().min(12).max(128),\n", "secret: crypto.randomBytes(32).toString('hex'),"
    ),
    build_case(
        "structured_document",
        "output.elasticsearch:\n",
        '  hosts: ["https://search:9200"]\n',
        "  username: beats_writer\n",
        "  password: ",
        Secret("dragonfruit"),
    ),
    build_case(
        "structured_document",
        "receiver:\n",
        "  bearer_token: |-\n",
        "    ",
        Secret(generate_string(ALPHANUMERIC, 44)),
        "\n",
        "  send_resolved: true",
    ),
    build_case(
        "structured_document",
        "<Server>\n",
        "  <Host>sftp.internal</Host>\n",
        "  <User>manifests</User>\n",
        "  <Pass>",
        Secret("C4rgo.List"),
        "</Pass>\n",
        "</Server>",
    ),
    build_case(
        "structured_document",
        '{"topic": "partners", "offset": 7712, "value": "{\\"partner\\":\\"ferryco\\",\\"sftpPassword\\":\\"',
        Secret("g3(Nx=7p^Bv0"),
        '\\"}"}',
    ),
    build_case(
        "structured_document",
        '{"terminal": "gate-4", "operator": "night", "passcode": ',
        Secret("73920514"),
        ', "active": true}',
    ),
    build_case(
        "structured_document",
        '{"cookieSession": {"secrets": ["',
        Secret(generate_string(ALPHANUMERIC, 32)),
        '", "',
        Secret(generate_string(ALPHANUMERIC, 32)),
        '"], "maxAge": 86400}}',
    ),
    build_case(
        "structured_document",
        '{"oauth": {"consumerKeyName": "timetable", "consumerSecret": "',
        Secret(generate_string(ALPHANUMERIC, 42)),
        '"}, "sandbox": false}',
    ),
    build_case(
        "structured_document",
        '<Connector port="8443" SSLEnabled="true" keystoreFile="conf/site.jks" keystorePass="',
        Secret("Catalina#85"),
        '"/>',
    ),
    build_case(
        "structured_document",
        "operator: svandenberg\n",
        "two_factor:\n",
        "  otp_secret: ",
        Secret(generate_string(BASE32, 32)),
        "\n",
        "  period: 30",
    ),
    build_case(
        "structured_document",
        "docker:\n",
        "  - image: cimg/node:26.1\n",
        "    auth:\n",
        "      password: $REGISTRY_PASSWORD",
    ),
    build_case(
        "structured_document",
        '{"dependencies": {"passport": "^0.7.0", "js-tokens": "9.0.1", "generate-password": "~1.7.1"}}',
    ),
    build_case(
        "structured_document",
        "availableSecrets:\n",
        "  secretManager:\n",
        "    - versionName: projects/tidewell/secrets/fares-key/versions/7\n",
        "      env: FARES_KEY",
    ),
    build_case(
        "structured_document",
        '{"mappings": {"properties": {"api_key": {"type": "keyword", "ignore_above": 256}, "token": ',
        '{"type": "text"}}}}',
    ),
    build_case(
        "structured_document", '<path android:pathData="M12,2 L6011 1109 9013 9425 C303 118 2149 18.4,7 521 63 4408Z"/>'
    ),
    build_case(
        "structured_document",
        '<form-login login-page="/login" password-parameter="j_password"/>\n',
        '<password-encoder ref="bcryptEncoder12"/>',
    ),
    build_case(
        "structured_document", '{"tokens": [{"token": "amsterdam", "start_offset": 0, "end_offset": 9, "position": 0}]}'
    ),
    build_case(
        "structured_document",
        "- restore_cache:\n",
        "    keys:\n",
        '      - deps-v4-{{ checksum "package-lock.json" }}\n',
        "      - deps-v4-",
    ),
    build_case(
        "sibling_fields",
        '<bean id="dataSource" class="oracle.jdbc.pool.OracleDataSource">\n',
        '  <property name="user" value="fares"/>\n',
        '  <property name="password" value="',
        Secret("R3turnTr1p"),
        '"/>\n',
        "</bean>",
    ),
    build_case(
        "sibling_fields",
        "{\n",
        '  "FERRY_API_SECRET": {\n',
        '    "note": "",\n',
        '    "raw": "',
        Secret(generate_string(ALPHANUMERIC, 28)),
        '",\n',
        '    "visibility": "masked"\n',
        "  }\n",
        "}",
    ),
    build_case(
        "sibling_fields",
        '{"id": "f2", "type": "CONCEALED", "label": "password", "value": "',
        Secret("harbour-Master-1966"),
        '"}',
    ),
    build_case(
        "sibling_fields",
        '{"requestHeaders": [["accept", "application/json"], ["x-access-token", "',
        Secret(generate_string(HEX, 40)),
        '"]]}',
    ),
    build_case(
        "sibling_fields",
        "[{ name: 'connect.sid', value: '",
        Secret("s%3A" + generate_string(URL_SAFE, 32) + "." + generate_string(ALPHANUMERIC, 43)),
        "', domain: 'book.tidewell.test', secure: true }]",
    ),
    build_case(
        "sibling_fields",
        '{"tool": "type_text", "element": "Password input", "text": "',
        Secret("Lemon@de45"),
        '", "submit": true}',
    ),
    build_case(
        "sibling_fields",
        "<init-param>\n",
        "  <param-name>adminPassword</param-name>\n",
        "  <param-value>",
        Secret("servlet2009"),
        "</param-value>\n",
        "</init-param>",
    ),
    build_case(
        "sibling_fields",
        "  envs:\n",
        "  - value: ",
        Secret("Dr0plet-Rain"),
        "\n",
        "    scope: RUN_TIME\n",
        "    key: QUEUE_PASSWORD",
    ),
    build_case(
        "sibling_fields",
        '{"fields": [{"label": "Account", "answer": "hkowalczyk"}, {"label": "Current password", "answer": "',
        Secret("Celtic*1888"),
        '"}]}',
    ),
    build_case(
        "sibling_fields",
        'variable "geocoder_token" {\n',
        "  type    = string\n",
        '  default = "',
        Secret(generate_string(URL_SAFE, 32)),
        '"\n',
        "}",
    ),
    build_case(
        "sibling_fields",
        '<property name="password" value="${jdbc.password}"/>\n',
        '<property name="tokenValiditySeconds" value="1209600"/>',
    ),
    build_case(
        "sibling_fields",
        '{"name": "FARES_API_KEY", "valueSource": {"secretKeyRef": {"secret": "fares-key", "version": "latest"}}}',
    ),
    build_case(
        "sibling_fields", '{"tool": "type_text", "element": "Help centre search box", "text": "change API token"}'
    ),
    build_case(
        "sibling_fields",
        "  - key: PASSWORD_LOGIN_ENABLED\n",
        '    value: "false"\n',
        "  - key: TOKEN_AUDIENCE\n",
        "    value: tidewell-mobile",
    ),
    build_case(
        "sibling_fields",
        '{"attributes": [{"key": "service.instance.id", "value": {"stringValue": "',
        generate_uuid(),
        '"}}]}',
    ),
    build_case(
        "sibling_fields",
        "<init-param>\n",
        "  <param-name>tokenHeaderName</param-name>\n",
        "  <param-value>X-XSRF-TOKEN</param-value>\n",
        "</init-param>",
    ),
    build_case(
        "sibling_fields", '{"measurements": [{"name": "auth.token.issued", "statistic": "COUNT", "value": 7730412}]}'
    ),
    build_case("sibling_fields", "[{ name: 'currency', value: 'EUR', domain: 'book.tidewell.test', secure: true }]"),
    build_case(
        "diff",
        "Index: conf/broker.properties\n",
        "@@ -14,2 +14,2 @@\n",
        "-ssl.key.password=",
        Secret("October2024$"),
        "\n",
        "+ssl.key.password=",
        Secret("January2025$"),
    ),
    build_case(
        "diff",
        '+/- Env[SMTP_PASSWORD]: "',
        Secret("postcardsHome2"),
        '" => "',
        Secret(generate_string(ALPHANUMERIC, 20)),
        '"\n',
        '    Env[SMTP_PORT]:     "587"',
    ),
    build_case(
        "diff",
        "   <param-name>apiSecret</param-name>\n",
        "-  <param-value>",
        Secret(generate_string(ALPHANUMERIC, 24)),
        "</param-value>\n",
        "+  <param-value>",
        Secret(generate_string(ALPHANUMERIC, 24)),
        "</param-value>",
    ),
    build_case(
        "diff",
        "-const algolia = createClient({ adminApiKey: '",
        Secret(generate_string(HEX, 32)),
        "' });\n",
        "+const algolia = createClient({ adminApiKey: process.env.ALGOLIA_ADMIN_KEY });",
    ),
    build_case(
        "diff",
        "HTTP_User   shipper          HTTP_User   shipper\n",
        "HTTP_Passwd ",
        Secret("lumberjack"),
        "   |   HTTP_Passwd ",
        Secret(generate_string(ALPHANUMERIC, 18)),
    ),
    build_case(
        "diff",
        "<<<<<<< SEARCH\n",
        '    signing_salt_secret: "',
        Secret(generate_base64(24)),
        '",\n',
        "=======\n",
        '    signing_salt_secret: "',
        Secret(generate_base64(24)),
        '",\n',
        ">>>>>>> REPLACE",
    ),
    build_case("diff", '[{"op": "replace", "path": "/smtp/password", "value": "', Secret("L3tter@Box"), '"}]'),
    build_case("diff", "Setting updated: proxy password ", Secret("G4teway!"), " → ", Secret("Dr4wbridge?")),
    build_case(
        "diff", "perl -pi -e 's/storePassword=\\S+/storePassword=", Secret("Puffin-Rock-26"), "/' keystore.properties"
    ),
    build_case(
        "diff",
        "--- a/src/auth/token.ts\n",
        "+++ b/src/auth/token.ts\n",
        "-const TOKEN_LIFETIME_MS = 3600000;\n",
        "+const TOKEN_LIFETIME_MS = 900000;",
    ),
    build_case("diff", '+/- Env[DB_PASSWORD]: "<redacted>" => "<redacted>"\n', '+/- MemoryMB:         "512" => "1024"'),
    build_case(
        "diff",
        '     "node_modules/js-tokens": {\n',
        '-      "integrity": "sha512-',
        generate_base64(64),
        '"\n',
        '+      "integrity": "sha512-',
        generate_base64(64),
        '"',
    ),
    build_case("diff", "-    String password = dto.password;\n", "+    char[] password = dto.getPassword();"),
    build_case(
        "diff",
        "-distributionSha256Sum=",
        generate_string(HEX, 64),
        "\n",
        "+distributionSha256Sum=",
        generate_string(HEX, 64),
    ),
    build_case(
        "diff",
        "M       src/main/java/auth/PasswordPolicy.java\n",
        "A       src/main/java/auth/Sha256TokenStore.java\n",
        "D       secrets/README.md",
    ),
    build_case("diff", "Setting updated: password algorithm PBKDF2 → Argon2id"),
    build_case("diff", "-  token: process.env.FARES_TOKEN,\n", "+  token: config.fares.token,"),
    build_case(
        "table",
        "vessel;login;passwd;deck\n",
        "Aurelia;purser;",
        Secret("Starboard!7"),
        ";3\n",
        "Borealis;purser;",
        Secret("iloveyou88"),
        ";2",
    ),
    build_case(
        "table",
        "PARTNER    API_TOKEN                        ENABLED\n",
        "---------- -------------------------------- -------\n",
        "ferryco    ",
        Secret(generate_string(UPPER_HEX, 32)),
        " Y\n",
        "railink    ",
        Secret(generate_string(UPPER_HEX, 32)),
        " N",
    ),
    build_case(
        "table",
        "======== ========= ==============\n",
        "Host     Account   Password\n",
        "======== ========= ==============\n",
        "uat-1    tester    ",
        Secret("Dry-D0ck-Nine"),
        "\n",
        "uat-2    tester    ",
        Secret("lifeboat2021"),
        "\n",
        "======== ========= ==============",
    ),
    build_case(
        "table",
        "Row\tMailbox\tTemp password\tSite\n",
        "2\tcrew1\t",
        Secret("Galley#Cook4"),
        "\tAMS\n",
        "3\tcrew2\t",
        Secret(generate_string(ALPHANUMERIC, 14)),
        "\tRTM",
    ),
    build_case(
        "table",
        "| Setting | Value |\n",
        "| ------- | ----- |\n",
        "| User | dispatcher |\n",
        "| Password | ",
        Secret("foghorn1979"),
        " |",
    ),
    build_case(
        "table",
        "+------------+------------------------------------------------------------------+\n",
        "| API Name   | ticket-stream                                                    |\n",
        "| API Secret | ",
        Secret(generate_base64(48)),
        " |\n",
        "+------------+------------------------------------------------------------------+",
    ),
    build_case(
        "table",
        "┌─────────┬──────────┬────────────────────────┐\n",
        "│ (index) │ tenant   │ apiKey                 │\n",
        "├─────────┼──────────┼────────────────────────┤\n",
        "│ 0       │ 'north'  │ '",
        Secret(generate_string(ALPHANUMERIC, 20)),
        "' │\n",
        "└─────────┴──────────┴────────────────────────┘",
    ),
    build_case(
        "table",
        "INSERT INTO FTP_TARGETS (HOST, LOGIN, PASSWORD) VALUES ('customs-gw', 'tidewell', '",
        Secret("Decl4re.It"),
        "');",
    ),
    build_case(
        "table",
        "sqlite> .headers on\n",
        "sqlite> select * from cameras;\n",
        "id|user|password\n",
        "1|viewer|",
        Secret("Gangway_1983"),
        "\n",
        "2|viewer|",
        Secret("w4tcht0wer"),
    ),
    build_case(
        "table",
        '{"columns": ["site", "login", "password"], "rows": [["kiosk-ams", "attendant", "',
        Secret("Brass-Bell-3"),
        '"]]}',
    ),
    build_case(
        "table",
        "NAME            CREATED              REPLICATION_POLICY\n",
        "fares-key       2025-01-09T11:20:41  automatic\n",
        "smtp-password   2024-10-02T07:45:13  automatic",
    ),
    build_case(
        "table",
        " Name            Null?    Type\n",
        " --------------- -------- --------------\n",
        " PASSWORD        NOT NULL VARCHAR2(100)\n",
        " SECRET_ANSWER            NVARCHAR2(200)",
    ),
    build_case(
        "table",
        "| Prop | Type | Default |\n",
        "| --- | --- | --- |\n",
        "| `token` | `string` | `undefined` |\n",
        "| `showPassword` | `boolean` | `false` |",
    ),
    build_case("table", "token;value;usage\n", "color.brand.500;#0a6e8a;buttons\n", "space.200;16px;gutters"),
    build_case(
        "table",
        "USERNAME   PASSWORD_VERSIONS  ACCOUNT_STATUS\n",
        "---------- ------------------ --------------\n",
        "FARES      11G 12C            OPEN",
    ),
    build_case(
        "table",
        "TOPIC         PARTITION  CURRENT-OFFSET  LOG-END-OFFSET\n",
        "token-events  0          3107482908      3107482991\n",
        "token-events  1          2968103472      2968103472",
    ),
    build_case(
        "table",
        "ID        Node ID   Task Group      Version  Status\n",
        generate_string(HEX, 8),
        "  ",
        generate_string(HEX, 8),
        "  secret-rotator  14       running",
    ),
    build_case(
        "table",
        "File          | % Stmts | % Branch | Uncovered Line #s\n",
        "--------------|---------|----------|------------------\n",
        " password.ts  |   91.42 |    83.33 | 118-124,201\n",
        " token.ts     |     100 |      100 |",
    ),
    build_case(
        "connection_string",
        "mongodb+srv://trips:",
        Secret("Oc3an%2FLiner"),
        "@cluster0.tidewell.test/trips?retryWrites=true",
    ),
    build_case(
        "connection_string",
        "servers: ['nats://gates:",
        Secret(generate_string(ALPHANUMERIC, 22)),
        "@nats.internal:4222']",
    ),
    build_case(
        "connection_string",
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required ",
        'username="gates" password="',
        Secret("turnstile"),
        '";',
    ),
    build_case("connection_string", "jdbc:oracle:thin:fares/", Secret("Z0ne.Three"), "@//ora01:1521/FARES"),
    build_case("connection_string", "$ cat /etc/rsyncd.secrets\n", "mirror:", Secret("CarbonCopy#2")),
    build_case(
        "connection_string",
        '"fares-sdk": "git+https://x-token-auth:',
        Secret(generate_string(URL_SAFE, 40)),
        '@bitbucket.internal/tidewell/fares-sdk.git"',
    ),
    build_case("connection_string", "jdbc:db2://mainframe:50000/CREW:user=roster;password=", Secret("Sh1ftW0rk"), ";"),
    build_case(
        "connection_string",
        "https://storage.tidewell.test/manifests/0412.csv?X-Goog-Expires=900&X-Goog-Signature=",
        Secret(generate_string(HEX, 96)),
    ),
    build_case("connection_string", "lftp ftp://customs:", Secret("d@ck!Side5"), "@customs-gw/inbox"),
    build_case("connection_string", "mongodb://$MONGO_USER:$MONGO_PASSWORD@trips:27017/?authSource=admin"),
    build_case(
        "connection_string",
        'String url = String.format("jdbc:db2://%s/CREW:user=%s;password=%s;", host, user, password);',
    ),
    build_case(
        "connection_string",
        "mongodb://trips-0:27017,trips-1:27017/?authMechanism=MONGODB-X509&tlsCertificateKeyFile=/e",
        "tc/tls/client.pem",
    ),
    build_case("connection_string", "op://Operations/fares-database/password"),
    build_case(
        "connection_string",
        "https://kibana.internal/app/discover#/view/",
        generate_uuid(),
        "?_g=(time:(from:now-24h))&sortKey=timestamp",
    ),
    build_case("connection_string", "Connect with nats://USERNAME:PASSWORD@HOST:PORT, replacing each part."),
    build_case("connection_string", "Using connection mongodb://<credentials>@trips:27017/?appName=mongosh+2.4.2"),
    build_case(
        "command_line",
        "mongosh --host trips-db -u root -p ",
        Secret("D0cumentSt0re"),
        " --authenticationDatabase admin",
    ),
    build_case("command_line", "keytool -list -keystore site.jks -storepass ", Secret("Java-Bean-417")),
    build_case(
        "command_line",
        "http -a elastic:",
        Secret(generate_string(ALPHANUMERIC, 20)),
        " https://search:9200/_cluster/health",
    ),
    build_case(
        "command_line", "heroku config:set MAIL_USER=crew MAIL_PASSWORD='", Secret("P0rthole!"), "' -a tidewell-web"
    ),
    build_case("command_line", "ipmitool -I lanplus -H bmc-12 -U ADMIN -P ", Secret("rackmount42"), " chassis status"),
    build_case(
        "command_line", 'npx firebase functions:config:set sms.auth_token="', Secret(generate_string(HEX, 32)), '"'
    ),
    build_case(
        "command_line",
        '{"script": "htpasswd -b /etc/httpd/.htpasswd preview ',
        Secret("Sneak_Peek17"),
        '", "shell": "bash"}',
    ),
    build_case("command_line", "7z a -p", Secret("zipItShut6"), " payroll.7z payroll/"),
    build_case(
        "command_line",
        'new ProcessBuilder("cqlsh", "ring-1", "--username", "ops", "--password", "',
        Secret(generate_string(URL_SAFE, 24)),
        '").start();',
    ),
    build_case("command_line", "npx tsc -p tsconfig.build.json && npx next start -p 3001"),
    build_case("command_line", "keytool -importcert -keystore site.jks -storepass:env STORE_PASS -alias root2025"),
    build_case("command_line", "gcloud secrets versions access 7 --secret=fares-key --project tidewell-prod"),
    build_case("command_line", 'mongosh --host trips-db -u root -p "$MONGO_ROOT_PASSWORD" --quiet'),
    build_case(
        "command_line",
        "Options:\n",
        "  -p, --password <value>  password for the keystore\n",
        "  -t, --token <string>    access token [required]",
    ),
    build_case("command_line", "./gradlew test --tests 'auth.PasswordPolicyTest.rejectsTop100' -Pprofile=ci"),
    build_case("command_line", "consul acl token list -token-file=/etc/consul.d/bootstrap.token -format=json"),
    build_case("command_line", "unzip -p fares-2.14.0.jar META-INF/MANIFEST.MF | grep -w Version"),
    build_case(
        "http_dump",
        "POST /trips/_search HTTP/1.1\n",
        "Host: search:9200\n",
        "Authorization: ApiKey ",
        Secret(generate_base64(43)),
    ),
    build_case(
        "http_dump",
        "HTTP/1.1 200 \r\n",
        "Set-Cookie: JSESSIONID=",
        Secret(generate_string(UPPER_HEX, 32)),
        "; Path=/booking; Secure; HttpOnly\r\n",
        "Content-Length: 0\r\n",
    ),
    build_case(
        "http_dump",
        "POST /j_security_check HTTP/1.1\n",
        "Host: crew.tidewell.test\n",
        "\n",
        "j_username=hkowalczyk&j_password=",
        Secret("Anch%26Chain%243"),
    ),
    build_case(
        "http_dump",
        "http-outgoing-0 >> GET /manager/text/list HTTP/1.1\n",
        "http-outgoing-0 >> Authorization: Basic ",
        Secret(encode_base64("manager:WarFile808")),
    ),
    build_case(
        "http_dump",
        "> document.cookie\n",
        "'lang=nl; tw_auth=",
        Secret(generate_string(URL_SAFE, 40)),
        "; seen_intro=1'",
    ),
    build_case(
        "http_dump",
        "HTTP/1.1 200 OK\n",
        "Content-Type: application/x-www-form-urlencoded\n",
        "\n",
        "oauth_callback_confirmed=true&oauth_token_secret=",
        Secret(generate_string(ALPHANUMERIC, 32)),
    ),
    build_case(
        "http_dump",
        "GET /tiles/12/2103/1346.png?style=sea&access_key=",
        Secret(generate_string(HEX, 32)),
        " 200 14.2 ms",
    ),
    build_case(
        "http_dump",
        "_header: 'GET /v1/kv/fares HTTP/1.1\\r\\n' +\n",
        "  'X-Consul-Token: ",
        Secret(generate_uuid()),
        "\\r\\n' +\n",
        "  'Host: consul:8500\\r\\n'",
    ),
    build_case(
        "http_dump",
        ":method: POST\n",
        ":path: /crew.Auth/SignIn\n",
        "content-type: application/grpc\n",
        "\n",
        'login: "purser" password: "',
        Secret("Cabin.Key.14"),
        '"',
    ),
    build_case(
        "http_dump",
        "HTTP/1.1 401\n",
        "WWW-Authenticate: ApiKey\n",
        'WWW-Authenticate: Basic realm="security", charset="UTF-8"',
    ),
    build_case(
        "http_dump",
        "traceparent: 00-",
        generate_string(HEX, 32),
        "-",
        generate_string(HEX, 16),
        "-01\n",
        "cf-ray: ",
        generate_string(HEX, 16),
        "-AMS\n",
        "x-goog-generation: 1741083127450912",
    ),
    build_case(
        "http_dump",
        "Access-Control-Expose-Headers: X-Refresh-Token, Set-Cookie\n",
        'Clear-Site-Data: "cookies", "storage"',
    ),
    build_case(
        "http_dump", "fetch(url, { credentials: 'same-origin', headers: { Authorization: `Bearer ${accessToken}` } })"
    ),
    build_case("http_dump", "Set-Cookie: lang=nl-NL; Path=/; Max-Age=31536000"),
    build_case(
        "http_dump",
        "HTTP/2 200\n",
        "surrogate-key: timetable-2025 route-ams-hull\n",
        "content-digest: sha-256=:",
        generate_base64(32),
        ":",
    ),
    build_case("http_dump", "GET /oauth/authorize?response_type=token&scope=trips.read&prompt=login 302 3.1 ms"),
    build_case(
        "http_dump",
        "HTTP/1.1 422 Unprocessable Entity\n",
        "\n",
        '{"errors":{"password":["is too short"],"token":["has already been used"]}}',
    ),
    build_case(
        "log_or_prose",
        "{ user: \x1b[32m'gates'\x1b[39m, password: \x1b[32m'",
        Secret("Boarding_Pass2"),
        "'\x1b[39m, port: \x1b[33m27017\x1b[39m }",
    ),
    build_case(
        "log_or_prose",
        "Password for the elastic user (reset with `bin/elasticsearch-reset-password -u elastic`):\n",
        "  ",
        Secret(
            generate_string(ALPHANUMERIC, 9)
            + "*"
            + generate_string(ALPHANUMERIC, 6)
            + "+"
            + generate_string(ALPHANUMERIC, 3)
        ),
    ),
    build_case(
        "log_or_prose",
        "[14:02] customer: i typed my password ",
        Secret("Rosie&Jim1995"),
        " three times and now im locked out",
    ),
    build_case(
        "log_or_prose",
        "DEBUG c.t.Startup - SftpSettings[host=customs-gw, login=tidewell, password=",
        Secret("b1ll-0f-lading"),
        ", port=22]",
    ),
    build_case(
        "log_or_prose",
        "Your account is ready. Use ",
        Secret("Voyage-4186"),
        " as your password the first time you sign in.",
    ),
    build_case(
        "log_or_prose",
        "Using generated security password: ",
        Secret(generate_uuid()),
        "\n",
        "\n",
        "This generated password is for development use only.",
    ),
    build_case(
        "log_or_prose", "Crew wifi\n", "- network: Tidewell-Crew\n", "- password: `", Secret("saltwater-taffy"), "`"
    ),
    build_case(
        "log_or_prose", "Handover note: the NAS login is backup, pw ", Secret("Sp1nn1ngRust"), ", please rotate it."
    ),
    build_case(
        "log_or_prose",
        "Error: auth token ",
        Secret(generate_string(ALPHANUMERIC, 34)),
        " was refused by the fares service\n",
        "    at verify (src/fares.ts:88:11)",
    ),
    build_case(
        "log_or_prose", "PASS src/auth/resetPassword2fa.test.ts (5.214 s)\n", "  ✓ rejects token: expired15m (12 ms)"
    ),
    build_case(
        "log_or_prose",
        "ORA-01017: invalid username/password; logon denied\n",
        "ORA-28002: the password will expire within 7 days",
    ),
    build_case("log_or_prose", "[09:41] customer: my password is definitely right but the token never arrives by text"),
    build_case(
        "log_or_prose",
        "[\x1b[1;34mINFO\x1b[m] Running auth.ApiKeyV2Test\n",
        "[\x1b[1;34mINFO\x1b[m] Tests run: 14, Failures: 0, Time elapsed: 0.812 s",
    ),
    build_case(
        "log_or_prose", "10:22:41.118 request_id=", generate_string(URL_SAFE, 20), " [info] token verified in 412µs"
    ),
    build_case(
        "log_or_prose", "Enter keystore password:\n", "Re-enter new password:\n", "Certificate was added to keystore"
    ),
    build_case("log_or_prose", "Store each secret separately. The API key is shown once, under Settings > Developers."),
    build_case("log_or_prose", "SyntaxError: Unexpected token '<', \"<!DOCTYPE \"... is not valid JSON"),
    build_case("other_language", "DB_BENUTZER=lager\n", "DB_PASSWORT=", Secret("Eichhörnchen!3")),
    build_case("other_language", "Buenas tardes, mi contraseña es ", Secret("Sevilla_1905"), " y no me deja entrar."),
    build_case("other_language", "Identifiant : guichet\n", "Mot de passe : ", Secret("Baguette&75")),
    build_case("other_language", "Acesso ao portal\n", "Usuário: bilheteria\n", "Senha: ", Secret("palmeiras14")),
    build_case("other_language", "Новый пароль от сервера: ", Secret("Parohod_45"), ", смени после входа."),
    build_case("other_language", '{"用户名": "piaowu", "密码": "', Secret("Wang#1688"), '"}'),
    build_case("other_language", "管理画面の初期パスワードは「", Secret("Momiji$1123"), "」です。"),
    build_case("other_language", "användare,lösenord,hamn\n", "elindgren,", Secret("Kanelbulle4!"), ",Visby"),
    build_case("other_language", "Tài khoản: quayve\n", "Mật khẩu: ", Secret("Halong.2018")),
    build_case("other_language", "passwort_feld=Passwort\n", "passwort_vergessen=Passwort vergessen?"),
    build_case("other_language", "La contraseña es demasiado corta para esta cuenta."),
    build_case("other_language", "Mot de passe : douze caractères au minimum"),
    build_case("other_language", '{"senha": "Digite sua senha", "senhaExpiraEmDias": 60}'),
    build_case("other_language", "Пароль должен содержать не менее 10 символов."),
    build_case("other_language", "// 密码：使用bcrypt加密后保存\n", "String mima = encoder.encode(rawPassword);"),
    build_case("other_language", "エラー：パスワードが一致しません（コード E1042）"),
    build_case("other_language", "Lösenordet är felaktigt. Försök igen om 10 minuter."),
    build_case(
        "token_format",
        "the publish step printed ",
        Secret("npm_" + generate_string(ALPHANUMERIC, 36)),
        " before it failed",
    ),
    build_case(
        "token_format", '{"user_id": "', Secret("hf_" + generate_string(string.ascii_letters, 34)), '", "plan": "team"}'
    ),
    build_case(
        "token_format",
        "mail.configure('",
        Secret("SG." + generate_string(URL_SAFE, 22) + "." + generate_string(URL_SAFE, 43)),
        "');",
    ),
    build_case(
        "token_format",
        '{"type": "service_account", "private_key": "',
        format_pem_boundary("BEGIN", ""),
        "\\n",
        Secret(generate_base64(48)),
        "\\n",
        Secret(generate_base64(48)),
        "\\n",
        Secret(generate_base64(48)),
        "\\n",
        format_pem_boundary("END", ""),
        '\\n"}',
    ),
    build_case("token_format", 'ws frame sent: ["join","', Secret(generate_jwt()), '"]'),
    build_case(
        "token_format",
        '[{"Key": "fares/conn", "Flags": 0, "Value": "',
        Secret(encode_base64("mongodb://fares:" + generate_string(ALPHANUMERIC, 14) + "@trips:27017")),
        '"}]',
    ),
    build_case(
        "token_format",
        '{"message": {"data": "',
        Secret(encode_base64('{"login":"gates","password":"Ramp-Door-93"}')),
        '"}}',
    ),
    build_case(
        "token_format",
        "POST https://api.telegram.org/bot",
        generate_string(string.digits, 10),
        ":",
        Secret("AA" + generate_string(URL_SAFE, 33)),
        "/sendMessage",
    ),
    build_case("token_format", "scratch.md:3:for the droplets use ", Secret("dop_v1_" + generate_string(HEX, 64))),
    build_case("token_format", "const settings = atob('", Secret(encode_base64("SMTP_PASSWORD=Riptide_37")), "');"),
    build_case(
        "token_format",
        '{"kty": "EC", "crv": "P-256", "kid": "',
        generate_string(HEX, 16),
        '", "x": "',
        generate_string(URL_SAFE, 43),
        '", "y": "',
        generate_string(URL_SAFE, 43),
        '"}',
    ),
    build_case("token_format", "# public key: age1", generate_string(LOWER_ALPHANUMERIC, 58)),
    build_case(
        "token_format",
        '<script src="/static/vendor.',
        generate_string(HEX, 8),
        '.js" integrity="sha384-',
        generate_base64(48),
        '"></script>',
    ),
    build_case(
        "token_format",
        '{"_id": {"$oid": "',
        generate_string(HEX, 24),
        '"}, "booking_ref": "bk_',
        generate_string(ALPHANUMERIC, 22),
        '"}',
    ),
    build_case(
        "token_format",
        "npm_config_user_agent=npm/11.2.0\n",
        "npm_package_version=2.14.0\n",
        "hf_hub_download_timeout=30",
    ),
    build_case("token_format", "Paste a token of the form dop_v1_... into the prompt."),
    build_case(
        "token_format",
        "background: url(data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7);",
    ),
    build_case(
        "token_format",
        "gpg: Signature made Tue 04 Mar 2025\n",
        "gpg:                using RSA key ",
        generate_string(UPPER_HEX, 40),
    ),
    build_case(
        "personal_identifier", "Could you pay the compensation into ", Secret(generate_iban("CH", " ")), " instead?"
    ),
    build_case(
        "personal_identifier", "crew_id,bank_account,net_pay\n", "311,", Secret(generate_iban("LU", "")), ",2840.10"
    ),
    build_case(
        "personal_identifier", "O reembolso deve ir para a conta ", Secret(generate_iban("PT", " ")), ", obrigado."
    ),
    build_case("personal_identifier", "Form W-9, Social Security No. ", Secret(generate_ssn("-")), ", signed 4 March"),
    build_case("personal_identifier", '{"crewId": 311, "ssn": ', Secret(generate_ssn("")), "}"),
    build_case(
        "personal_identifier",
        "<Seafarer><Name>H. Kowalczyk</Name><SSN>",
        Secret(generate_ssn("-")),
        "</SSN></Seafarer>",
    ),
    build_case(
        "personal_identifier",
        "I booked with card ",
        Secret(generate_card_number("6011", 16, " ")),
        " and never got the ticket.",
    ),
    build_case(
        "personal_identifier",
        '{"payment": {"cc_number": ',
        Secret(generate_card_number("4024", 16, "")),
        ', "holder": "S VANDENBERG"}}',
    ),
    build_case(
        "personal_identifier",
        "authorisation failed for card=",
        Secret(generate_card_number("5555", 16, "")),
        " reason=expired",
    ),
    build_case(
        "personal_identifier", '{"snowflake": 1346120938475610223, "seq_no": 4024007198765431, "took_ns": 536221847}'
    ),
    build_case("personal_identifier", "Refunded to card ending 0094 within 5 working days."),
    build_case(
        "personal_identifier", '@Column(name = "iban", length = 34)\n', "private String iban;\n", "private String ssn;"
    ),
    build_case("personal_identifier", "Container MSKU4417203, bill of lading 2025-0304-7781-0042"),
    build_case("personal_identifier", "Berth permit 618-27-4053 is valid until December."),
    build_case("personal_identifier", "EAN 8712345678906, deck chair, blue"),
    build_case("personal_identifier", '{"store": {"size_in_bytes": 5218873049112}, "docs": {"count": 378282246}}'),
    build_case("personal_identifier", '<input name="cardNumber" placeholder="0000 0000 0000 0000" maxlength="19">'),
]
