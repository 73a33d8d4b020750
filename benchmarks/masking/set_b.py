"""Blind evaluation set B for a masker of secrets and personal data.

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

RANDOM = random.Random(52021)
ALPHANUMERIC = string.ascii_letters + string.digits
LOWER_ALPHANUMERIC = string.ascii_lowercase + string.digits
UPPER_ALPHANUMERIC = string.ascii_uppercase + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"
UPPER_HEX = HEX.upper()
BASE32 = string.ascii_uppercase + "234567"
# Country code: (BBAN prefix, count of random digits, national check digit function or None).
BBAN_FORMATS = {
    "AT": ("20111", 11, None),
    "IE": ("AIBK", 14, None),
    "BE": ("363", 7, lambda number: number % 97 or 97),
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
        "RAILS_ENV=staging\n",
        "MYSQL_HOST=clinic-sql\n",
        "MYSQL_ROOT_PASSWORD_OLD=",
        Secret("Juniper$1987"),
        "\n",
        "RAILS_MAX_THREADS=5",
    ),
    build_case(
        "assignment",
        'WEBHOOK_SECRETS="',
        Secret(generate_string(ALPHANUMERIC, 28)),
        " ",
        Secret(generate_string(ALPHANUMERIC, 28)),
        '"\n',
        "WEBHOOK_RETRIES=4",
    ),
    build_case(
        "assignment",
        "[client]\n",
        "user = backup\n",
        "password = ",
        Secret("velvetthunder"),
        "\n",
        "socket = /run/mysqld/mysqld.sock",
    ),
    build_case(
        "assignment",
        '$env:AZDO_ORG = "larkfield"\n',
        '$env:AZDO_PAT = "',
        Secret(generate_string(LOWER_ALPHANUMERIC, 52)),
        '"',
    ),
    build_case(
        "assignment",
        "[Interface]\n",
        "ListenPort = 51820\n",
        "PrivateKey = ",
        Secret(generate_base64(32)),
        "\n",
        "MTU = 1380",
    ),
    build_case(
        "assignment",
        "[windows:vars]\n",
        "ansible_connection=winrm\n",
        'ansible_become_pw="',
        Secret("Z4{r!8Qe>w2;Hn"),
        '"',
    ),
    build_case(
        "assignment",
        "/etc/zabbix/zabbix_server.conf:118:DBUser=zabbix\n",
        "/etc/zabbix/zabbix_server.conf:126:DBPassword=",
        Secret("abc123xyz"),
    ),
    build_case(
        "assignment",
        "network={\n",
        '    ssid="Larkfield-Office"\n',
        '    psk="',
        Secret("purple tractor eats noodles"),
        '"\n',
        "}",
    ),
    build_case(
        "assignment",
        "gitlab_rails['smtp_enable'] = true\n",
        "gitlab_rails['db_key_base'] = \"",
        Secret(generate_string(HEX, 64)),
        '"',
    ),
    build_case("assignment", "15 2 * * * MYSQL_PWD=", Secret("dump-n-run4"), " /usr/local/bin/dump_all.sh"),
    build_case(
        "assignment",
        "validate_password.length=14\n",
        "validate_password.policy=STRONG\n",
        "default_password_lifetime=180",
    ),
    build_case(
        "assignment", "[defaults]\n", "vault_password_file = ~/.ansible/vault_pass.txt\n", "host_key_checking = False"
    ),
    build_case(
        "assignment",
        "$env:SQL_PASSWORD = $credential.GetNetworkCredential().Password\n",
        "set API_SECRET=%DEPLOY_SECRET%",
    ),
    build_case(
        "assignment",
        "GIT_ASKPASS=/usr/lib/ssh/ssh-askpass\n",
        "PASSENGER_APP_ENV=staging\n",
        "BYPASS_CACHE=appointments_v2",
    ),
    build_case(
        "assignment",
        "CI_PIPELINE_ID=1528840917\n",
        "CI_COMMIT_SHA=",
        generate_string(HEX, 40),
        "\n",
        "CI_JOB_ID=8324551076",
    ),
    build_case(
        "assignment",
        "# sample settings\n",
        "STRIPE_SECRET_KEY=YOUR_SECRET_KEY_HERE\n",
        'MAILGUN_API_KEY=""\n',
        "PORT=3000",
    ),
    build_case(
        "assignment", "[dependencies]\n", 'jsonwebtoken = "9.3.0"\n', 'secrecy = "0.10.3"\n', 'rpassword = "7.3.1"'
    ),
    build_case(
        "assignment",
        "ROUTING_KEY=appointments.created.v1\n",
        "IDEMPOTENCY_KEY_TTL=24h\n",
        "AUTH_ISSUER=https://sso.larkfield.test/realms/staff",
    ),
    build_case(
        "space_separated",
        "account clinic\n",
        "host smtp.larkfield.test\n",
        "user reminders\n",
        "password ",
        Secret("D0ntF0rget"),
    ),
    build_case(
        "space_separated",
        "setenv LICENSE_SERVER lic01\n",
        "setenv IMAGING_API_SECRET ",
        Secret(generate_string(ALPHANUMERIC, 30)),
    ),
    build_case(
        "space_separated",
        "userlist operators\n",
        "    user oncall insecure-password ",
        Secret("balance-beam-12"),
        "\n",
        "    user audit insecure-password ",
        Secret("readonlyplease"),
    ),
    build_case(
        "space_separated",
        "connection bridge-01\n",
        "address mqtt.internal:8883\n",
        "remote_username ward3\n",
        "remote_password ",
        Secret(generate_string(ALPHANUMERIC, 18)),
    ),
    build_case(
        "space_separated",
        "CREATE USER 'reports'@'%' IDENTIFIED BY '",
        Secret("Qu3ry*Time"),
        "';\n",
        "FLUSH PRIVILEGES;",
    ),
    build_case("space_separated", "database mdb\n", 'suffix "dc=larkfield,dc=test"\n', "rootpw ", Secret("Sl4pdAsh")),
    build_case(
        "space_separated",
        "set system host-name core-mx1\n",
        "set system radius-server radius1 secret ",
        Secret("R4diusOfTurn"),
    ),
    build_case(
        "space_separated",
        "C:\\> setx TRANSLATOR_KEY ",
        Secret(generate_string(HEX, 32)),
        "\n",
        "SUCCESS: Specified value was saved.",
    ),
    build_case(
        "space_separated",
        "220 ProFTPD Server ready.\n",
        "USER labresults\n",
        "331 Password required for labresults\n",
        "PASS ",
        Secret("Petri.Dish4"),
        "\n",
        "230 User logged in",
    ),
    build_case("space_separated", "PASS_MAX_DAYS   99999\n", "PASS_MIN_DAYS   0\n", "ENCRYPT_METHOD  SHA512"),
    build_case(
        "space_separated",
        "allow_anonymous false\n",
        "password_file /etc/mosquitto/passwd\n",
        "keyfile /etc/mosquitto/certs/broker.key",
    ),
    build_case(
        "space_separated",
        "backend app\n",
        "    cookie SERVERID insert indirect nocache\n",
        "    http-request auth realm staff unless authorized",
    ),
    build_case("space_separated", "passwd:  files systemd\n", "shadow:  files\n", "group:   files systemd"),
    build_case(
        "space_separated",
        "-rw------- 1 clinic clinic    2147483 Mar  4 09:12 credentials.yml.enc\n",
        "-rw-r--r-- 1 clinic clinic 4187302923 Mar  4 09:15 tokens.bin",
    ),
    build_case("space_separated", "ALTER USER 'reports'@'%' PASSWORD EXPIRE INTERVAL 90 DAY;"),
    build_case(
        "space_separated",
        "   Compiling password-hash v0.5.0\n",
        "   Compiling secret-service v4.0.0\n",
        "   Compiling tokenizers v0.21.1",
    ),
    build_case(
        "source_code",
        'var credential = new NetworkCredential("svc_print", "',
        Secret("T0ner&Paper"),
        '", "LARKFIELD");',
    ),
    build_case(
        "source_code",
        'ftp = Net::FTP.new("files.internal")\n',
        'ftp.login("radiology", "',
        Secret("x-Ray-Specs-2"),
        '")',
    ),
    build_case(
        "source_code",
        'config.secret_key_base = ENV.fetch("SECRET_KEY_BASE") { "',
        Secret(generate_string(HEX, 64)),
        '" }',
    ),
    build_case(
        "source_code",
        'let options = MySqlConnectOptions::new().host("clinic-sql").username("agenda").password("',
        Secret("calendar365"),
        '");',
    ),
    build_case("source_code", 'const SIGNING_SECRET: &[u8] = b"', Secret(generate_string(URL_SAFE, 36)), '";'),
    build_case("source_code", '$secure = ConvertTo-SecureString "', Secret("Hyp3r^Visor"), '" -AsPlainText -Force'),
    build_case(
        "source_code",
        'client.DefaultRequestHeaders.Add("Ocp-Apim-Subscription-Key", "',
        Secret(generate_string(HEX, 32)),
        '");',
    ),
    build_case(
        "source_code",
        'driver.FindElement(By.Id("user")).SendKeys("nokafor");\n',
        'driver.FindElement(By.Id("passwd")).SendKeys("',
        Secret("Jollof&Rice5"),
        '");',
    ),
    build_case("source_code", '#define WIFI_SSID "ward-sensors"\n', '#define WIFI_PASS "', Secret("mygarden22"), '"'),
    build_case(
        "source_code", "pub fn verify(password: &SecretString, token: Option<Token>) -> Result<Claims, AuthError> {"
    ),
    build_case(
        "source_code", "token = SecureRandom.hex(20)\n", "user.update!(password: params[:password], reset_token: nil)"
    ),
    build_case(
        "source_code",
        "public string Password { get; set; } = string.Empty;\n",
        "public CancellationToken Token { get; init; } = CancellationToken.None;",
    ),
    build_case("source_code", "Stripe.api_key = Rails.application.credentials.dig(:stripe, :secret_key)"),
    build_case(
        "source_code",
        'private const string ApiKeyHeaderName = "X-Clinic-Key";\n',
        'private const string PasswordClaim = "pwd_exp";',
    ),
    build_case(
        "source_code",
        "validates :password, length: { minimum: 12 }, confirmation: true\n",
        'flash[:alert] = "Invalid password: try again"',
    ),
    build_case(
        "source_code",
        "match token {\n",
        "    Token::Ident(name) => self.next_token = Token::Semicolon,\n",
        "    Token::Eof => break,\n",
        "}",
    ),
    build_case(
        "source_code",
        't.string "encrypted_password", default: "", null: false\n',
        't.index ["unlock_token"], name: "index_users_on_unlock_token"',
    ),
    build_case(
        "structured_document",
        "production:\n",
        "  adapter: mysql2\n",
        "  username: clinic\n",
        "  password: ",
        Secret("butterscotch"),
        "\n",
        "  pool: 10",
    ),
    build_case(
        "structured_document",
        "runner:\n",
        "  registration_token: |\n",
        "    ",
        Secret(generate_string(URL_SAFE, 29)),
        "\n",
        "  concurrent: 4",
    ),
    build_case(
        "structured_document",
        "<AutoLogon>\n",
        "  <Username>Administrator</Username>\n",
        "  <Password><Value>",
        Secret("Unatt3nded!"),
        "</Value><PlainText>true</PlainText></Password>\n",
        "</AutoLogon>",
    ),
    build_case(
        "structured_document",
        '{"routing_key": "tenant.created", "payload": "{\\"tenant\\":\\"north\\",\\"adminPassword\\":\\"',
        Secret("J2)s_9Kd*Wq5"),
        '\\"}", "redelivered": false}',
    ),
    build_case(
        "structured_document", '{"extension": 204, "voicemail_password": ', Secret("59302817"), ', "attach": true}'
    ),
    build_case(
        "structured_document",
        "telemetry:\n",
        '  accepted_api_keys: ["',
        Secret(generate_string(HEX, 32)),
        '", "',
        Secret(generate_string(HEX, 32)),
        '"]\n',
        "  interval: 15s",
    ),
    build_case(
        "structured_document",
        '{"appId": "',
        generate_uuid(),
        '", "displayName": "clinic-deploy", "password": "',
        Secret(generate_string(ALPHANUMERIC, 5) + "~" + generate_string(URL_SAFE, 28)),
        '"}',
    ),
    build_case(
        "structured_document",
        '<smtp><network host="relay.internal" userName="noreply" password="',
        Secret("Carrier#Pigeon1"),
        '" port="587" /></smtp>',
    ),
    build_case(
        "structured_document",
        '{"user": "nokafor", "recovery_codes": ["',
        Secret(generate_string(LOWER_ALPHANUMERIC, 5) + "-" + generate_string(LOWER_ALPHANUMERIC, 5)),
        '", "',
        Secret(generate_string(LOWER_ALPHANUMERIC, 5) + "-" + generate_string(LOWER_ALPHANUMERIC, 5)),
        '"]}',
    ),
    build_case(
        "structured_document",
        "- name: Create application user\n",
        "  mysql_user:\n",
        '    password: "{{ vault_clinic_db_password }}"\n',
        "    update_password: on_create",
    ),
    build_case(
        "structured_document",
        '{"accessTokenLifespan": 300, "resetPasswordAllowed": true, "passwordPolicy": "length(12) and digits(1)"}',
    ),
    build_case(
        "structured_document",
        "auth:\n",
        "  existingSecret: rabbit-auth-v3\n",
        "  existingSecretPasswordKey: rabbitmq-password",
    ),
    build_case(
        "structured_document",
        '{"parameters": {"adminPassword": {"type": "securestring", "metadata": {"description": ',
        '"Password for the VM"}}}}',
    ),
    build_case(
        "structured_document", '<polyline points="5105 1051 0510 5101 212 640 1187 340.25 96 2210" fill="none"/>'
    ),
    build_case(
        "structured_document",
        "<PropertyGroup>\n",
        "  <UserSecretsId>",
        generate_uuid(),
        "</UserSecretsId>\n",
        "  <CertificatePassword>$(SigningPassword)</CertificatePassword>\n",
        "</PropertyGroup>",
    ),
    build_case(
        "structured_document",
        '{"PartitionKey": "clinic-north", "RowKey": "',
        generate_uuid(),
        '", "contentMD5": "',
        generate_base64(16),
        '"}',
    ),
    build_case("structured_document", "cache:\n", "  key: gems-ruby-3.4-v2\n", "secret_detection:\n", "  stage: test"),
    build_case(
        "sibling_fields",
        "<appSettings>\n",
        '  <add key="PageSize" value="50" />\n',
        '  <add key="SmsGatewayPassword" value="',
        Secret("T3xtMeMaybe"),
        '" />\n',
        "</appSettings>",
    ),
    build_case(
        "sibling_fields",
        "[\n",
        "  {\n",
        '    "keyName": "key1",\n',
        '    "permissions": "FULL",\n',
        '    "value": "',
        Secret(generate_base64(64)),
        '"\n',
        "  }\n",
        "]",
    ),
    build_case(
        "sibling_fields",
        '{"variable_type": "env_var", "key": "DEPLOY_PASSWORD", "value": "',
        Secret("ship-it-Friday-5"),
        '", "protected": true}',
    ),
    build_case(
        "sibling_fields",
        '{"header": [{"key": "api-key", "value": "',
        Secret(generate_string(ALPHANUMERIC, 32)),
        '", "type": "text"}], "method": "GET"}',
    ),
    build_case(
        "sibling_fields",
        '{"domain": "portal.larkfield.test", "httpOnly": true, "name": "_clinic_session", "path": "/", "value": "',
        Secret(generate_string(HEX, 32)),
        '"}',
    ),
    build_case(
        "sibling_fields",
        '{"command": "type", "target": "name=user[password]", "value": "',
        Secret("Orchid!Pot64"),
        '"}',
    ),
    build_case(
        "sibling_fields",
        '{"username": "triage", "credentials": [{"type": "password", "temporary": false, "value": "',
        Secret("firstaid101"),
        '"}]}',
    ),
    build_case(
        "sibling_fields",
        "    parameters:\n",
        "      - value: ",
        Secret("Rabb1t-H0le"),
        "\n",
        "        name: auth.password\n",
        '      - value: "3"\n',
        "        name: replicaCount",
    ),
    build_case(
        "sibling_fields", '<input type="password" id="pw1" class="form-control" value="', Secret("Arsenal_2004"), '">'
    ),
    build_case(
        "sibling_fields",
        'new azure.keyvault.Secret("fax", {\n',
        '    name: "fax-api-token",\n',
        "    keyVaultId: vault.id,\n",
        '    value: "',
        Secret(generate_string(URL_SAFE, 30)),
        '",\n',
        "});",
    ),
    build_case(
        "sibling_fields",
        '<add key="PasswordExpiryDays" value="90" />\n',
        '<add key="TokenEndpoint" value="https://sso.larkfield.test/token" />',
    ),
    build_case(
        "sibling_fields",
        '{"name": "SQL_PASSWORD", "slotSetting": false, "value": ',
        '"@Microsoft.KeyVault(VaultName=clinic-kv;SecretName=sql)"}',
    ),
    build_case("sibling_fields", '{"command": "click", "target": "linkText=Forgot password", "value": ""}'),
    build_case(
        "sibling_fields",
        '[{"key": "SECRET_DETECTION_EXCLUDED_PATHS", "value": "spec/fixtures"}, {"key": ',
        '"RUBY_VERSION", "value": "3.4.2"}]',
    ),
    build_case("sibling_fields", '{"header": [{"key": "Authorization", "value": "Bearer {{accessToken}}"}]}'),
    build_case(
        "sibling_fields",
        '<data name="PasswordLabel" xml:space="preserve">\n',
        "  <value>Enter your password</value>\n",
        "</data>",
    ),
    build_case("sibling_fields", '{"name": {"value": "ProcessedPromptTokens"}, "unit": "Count", "value": 48210394}'),
    build_case(
        "sibling_fields",
        '<input type="password" name="user[password]" autocomplete="current-password">\n',
        '<input type="submit" name="commit" value="Continue">',
    ),
    build_case(
        "diff",
        "@@ -8,3 +8,3 @@ staging:\n",
        "   username: clinic\n",
        "-  password: ",
        Secret("Nurse2023#"),
        "\n",
        "+  password: ",
        Secret("Nurse2024#"),
    ),
    build_case(
        "diff",
        "    ~ rabbitmq:index/user:User: (update)\n",
        '      ~ password: "',
        Secret("carrotCake9"),
        '" => "',
        Secret(generate_string(ALPHANUMERIC, 22)),
        '"',
    ),
    build_case(
        "diff",
        "@@ -5,2 +5,2 @@\n",
        '-    <add key="MapsApiKey" value="',
        Secret(generate_string(ALPHANUMERIC, 30)),
        '" />\n',
        '+    <add key="MapsApiKey" value="',
        Secret(generate_string(ALPHANUMERIC, 30)),
        '" />',
    ),
    build_case(
        "diff", "-Pusher.secret = '", Secret(generate_string(HEX, 20)), "'\n", "+Pusher.secret = ENV['PUSHER_SECRET']"
    ),
    build_case(
        "diff",
        "*** 12 ****\n",
        "! stats auth admin:",
        Secret("peekaboo"),
        "\n",
        "--- 12 ----\n",
        "! stats auth admin:",
        Secret(generate_string(ALPHANUMERIC, 20)),
    ),
    build_case(
        "diff", "hmac_secret = [-", Secret(generate_string(HEX, 32)), "-]{+", Secret(generate_string(HEX, 32)), "+}"
    ),
    build_case(
        "diff",
        '{"path": "appsettings.json", "patch": "@@ -4 +4 @@\\n-  \\"CertPassword\\": \\"\\",\\n+  ',
        '\\"CertPassword\\": \\"',
        Secret("Pfx!Bundle20"),
        '\\","}',
    ),
    build_case(
        "diff",
        '{"auditable_type": "Integration", "audited_changes": {"sftp_password": ["',
        Secret("Upl0ad3r"),
        '", "',
        Secret("D0wnl0ad3r!"),
        '"]}}',
    ),
    build_case(
        "diff",
        "(Get-Content app.ini) -replace 'DbPassword=.*', 'DbPassword=",
        Secret("Walrus-Tusk-73"),
        "' | Set-Content app.ini",
    ),
    build_case(
        "diff",
        "--- a/config/initializers/devise.rb\n",
        "+++ b/config/initializers/devise.rb\n",
        "-  config.password_length = 6..128\n",
        "+  config.password_length = 12..128",
    ),
    build_case(
        "diff",
        "      ~ adminPassword: [secret] => [secret]\n",
        '      ~ vmSize       : "Standard_D2s_v4" => "Standard_D4s_v5"',
    ),
    build_case(
        "diff",
        ' name = "argon2"\n',
        '-checksum = "',
        generate_string(HEX, 64),
        '"\n',
        '+checksum = "',
        generate_string(HEX, 64),
        '"',
    ),
    build_case("diff", "-        var token = tokenSource.Token;\n", "+        var token = linkedSource.Token;"),
    build_case(
        "diff", "-Subproject commit ", generate_string(HEX, 40), "\n", "+Subproject commit ", generate_string(HEX, 40)
    ),
    build_case(
        "diff", "similarity index 96%\n", "rename from app/models/api_key.rb\n", "rename to app/models/access_token.rb"
    ),
    build_case("diff", '  ~ tokenEndpointAuthMethod: "client_secret_post" => "private_key_jwt"'),
    build_case("diff", '-  password: <%= ENV["DB_PASS"] %>\n', '+  password: <%= ENV.fetch("CLINIC_DB_PASS") %>'),
    build_case(
        "table",
        '"name","url","username","password"\n',
        '"Portal","https://portal.larkfield.test","ebaptiste","',
        Secret("Mango,Tango8"),
        '"\n',
        '"Rota","https://rota.larkfield.test","ebaptiste","',
        Secret("trustno1ever"),
        '"',
    ),
    build_case(
        "table",
        "+----+----------+--------------------------+\n",
        "| id | app      | access_token             |\n",
        "+----+----------+--------------------------+\n",
        "|  3 | pharmacy | ",
        Secret(generate_string(ALPHANUMERIC, 24)),
        " |\n",
        "|  4 | billing  | ",
        Secret(generate_string(ALPHANUMERIC, 24)),
        " |\n",
        "+----+----------+--------------------------+",
    ),
    build_case(
        "table",
        "||System||Account||Password||\n",
        "|PACS|viewer|",
        Secret("Sc4n-Line"),
        "|\n",
        "|Lab|intake|",
        Secret("testtube2022"),
        "|",
    ),
    build_case(
        "table",
        "SamAccountName\tInitialPassword\tOU\n",
        "tlindqvist\t",
        Secret("Fjord#Blue6"),
        "\tNursing\n",
        "oadeyemi\t",
        Secret(generate_string(ALPHANUMERIC, 12)),
        "\tAdmin",
    ),
    build_case(
        "table",
        "====== Data ======\n",
        "Key         Value\n",
        "---         -----\n",
        "password    ",
        Secret("stethoscope77"),
        "\n",
        "username    rounds",
    ),
    build_case(
        "table",
        "Name       PrimaryKey                                    Rights\n",
        "---------  --------------------------------------------  ------\n",
        "listener   ",
        Secret(generate_base64(32)),
        "  Listen",
    ),
    build_case(
        "table",
        "┌──────────┬──────────────────────┐\n",
        "│ client   │ secret               │\n",
        "├──────────┼──────────────────────┤\n",
        "│ kiosk    │ ",
        Secret(generate_string(ALPHANUMERIC, 20)),
        " │\n",
        "└──────────┴──────────────────────┘",
    ),
    build_case(
        "table",
        "INSERT INTO `mail_accounts` (`login`, `passwd`, `quota`) VALUES ('frontdesk','",
        Secret("Bell.Hop.31"),
        "',2048);",
    ),
    build_case(
        "table",
        "*************************** 1. row ***************************\n",
        "         Host: replica-2\n",
        "    User_name: repl\n",
        "User_password: ",
        Secret("Binl0g_Reader"),
        "\n",
        "         Port: 3306",
    ),
    build_case(
        "table",
        '[["device", "user", "password"], ["ups-1", "apc", "',
        Secret("Battery-Low-2"),
        '"], ["pdu-1", "ops", "',
        Secret("outlet4ever"),
        '"]]',
    ),
    build_case(
        "table",
        "Path       Type       Accessor              Description\n",
        "----       ----       --------              -----------\n",
        "secret/    kv         kv_",
        generate_string(HEX, 8),
        "           key/value secret storage\n",
        "token/     token      auth_token_",
        generate_string(HEX, 8),
        "   token based credentials",
    ),
    build_case(
        "table",
        "+-----------+--------------+------+-----+\n",
        "| Field     | Type         | Null | Key |\n",
        "+-----------+--------------+------+-----+\n",
        "| password  | varchar(255) | NO   |     |\n",
        "| api_token | char(64)     | YES  | UNI |\n",
        "+-----------+--------------+------+-----+",
    ),
    build_case(
        "table",
        "| Parameter | Type | Notes |\n",
        "|:--|:--|:--|\n",
        "| password | string | Optional when SSO is enabled |\n",
        "| private_token | string | Deprecated |",
    ),
    build_case(
        "table", "key,summary,story_points\n", "CLIN-2041,Rotate signing secret,3\n", "CLIN-2077,Password reset loop,5"
    ),
    build_case(
        "table",
        "Name        PasswordLastSet      PasswordExpired\n",
        "----        ---------------      ---------------\n",
        "tlindqvist  2025-01-14 08:02:11  False",
    ),
    build_case(
        "table",
        "ID          Status   Ref               SHA\n",
        "2109384764  success  fix/token-expiry  ",
        generate_string(HEX, 8),
        "\n",
        "2109384771  failed   main              ",
        generate_string(HEX, 8),
    ),
    build_case(
        "table",
        "        Prefix Verb  URI Pattern              Controller#Action\n",
        "  new_password GET   /passwords/new           passwords#new\n",
        "      password PATCH /passwords/:token        passwords#update",
    ),
    build_case(
        "table",
        "| Method       | Mean        | Allocated |\n",
        "|------------- |------------:|----------:|\n",
        "| HashPassword | 48211.37 us |     912 B |\n",
        "| ParseToken   |     3.12 us |    2048 B |",
    ),
    build_case("connection_string", "mysql2://clinic:", Secret("Ban%23dage42"), "@clinic-sql:3306/clinic_production"),
    build_case(
        "connection_string",
        "Connecting to amqps://dispatch:",
        Secret(generate_string(URL_SAFE, 24)),
        "@mq.internal:5671/wards",
    ),
    build_case(
        "connection_string",
        "Server=tcp:sql01,1433;Database=Claims;User ID=claims;Password=",
        Secret("paperwork"),
        ";Encrypt=True;",
    ),
    build_case(
        "connection_string",
        "mount -t cifs //nas01/scans /mnt/scans -o username=scanner,password=",
        Secret("Fl4t.Bed"),
        ",vers=3.0",
    ),
    build_case(
        "connection_string",
        "$ cat /etc/postfix/sasl_passwd\n",
        "[relay.larkfield.test]:587 outbound:",
        Secret("Airmail#55"),
    ),
    build_case(
        "connection_string",
        '<add key="feed" value="https://restore:',
        Secret(generate_string(LOWER_ALPHANUMERIC, 40)),
        '@nuget.internal/v3/index.json" />',
    ),
    build_case(
        "connection_string",
        "DefaultEndpointsProtocol=https;AccountName=larkscans;AccountKey=",
        Secret(generate_base64(64)),
        ";EndpointSuffix=core.windows.net",
    ),
    build_case(
        "connection_string",
        "https://larkscans.blob.test/exports/a.zip?sv=2024-11-04&sp=r&se=2027-01-01&sig=",
        Secret(generate_string(ALPHANUMERIC, 43) + "%3D"),
    ),
    build_case("connection_string", "ffprobe rtsp://admin:", Secret("c@m3ra!Door"), "@cam-07:554/stream1"),
    build_case("connection_string", "amqp://{{ mq_user }}:{{ mq_password }}@mq:5672/"),
    build_case("connection_string", 'var connection = $"Server={host};User ID={user};Password={password};";'),
    build_case(
        "connection_string",
        "Server=sql01;Database=Claims;Authentication=Active Directory Managed Identity;Persist ",
        "Security Info=False",
    ),
    build_case(
        "connection_string", "https://clinic-kv.vault.azure.net/secrets/sql-password/", generate_string(HEX, 32)
    ),
    build_case(
        "connection_string",
        "https://gitlab.larkfield.test/clinic/portal/-/merge_requests/812/diffs?commit_id=",
        generate_string(HEX, 40),
        "#note_2049917733",
    ),
    build_case("connection_string", "The format is mysql2://<username>:<password>@<host>:<port>/<database>."),
    build_case("connection_string", "Driver={ODBC Driver 18 for SQL Server};Server=sql01;Uid=claims;Pwd=********;"),
    build_case(
        "command_line", "mysqldump -h clinic-sql -u backup -p", Secret("Sn4psh0t"), " --single-transaction clinic"
    ),
    build_case("command_line", "sqlcmd -S sql01 -U sa -P '", Secret("Strong-Coffee-3"), "' -Q 'SELECT 1'"),
    build_case(
        "command_line", "smbclient //nas01/scans -U 'scanner%", Secret(generate_string(ALPHANUMERIC, 16)), "' -c ls"
    ),
    build_case(
        "command_line",
        "helm upgrade --install mq ./rabbitmq --set auth.username=ops,auth.password='",
        Secret("Burr0w!ng"),
        "' --wait",
    ),
    build_case(
        "command_line", "ldapsearch -x -D cn=reader,dc=larkfield,dc=test -w ", Secret("phonebook12"), " '(uid=nokafor)'"
    ),
    build_case(
        "command_line", 'dotnet user-secrets set "Fax:ApiKey" "', Secret(generate_string(ALPHANUMERIC, 32)), '"'
    ),
    build_case("command_line", '{"cmd": "rabbitmqctl add_user pager ', Secret("Beeper_911"), '", "cwd": "/root"}'),
    build_case("command_line", "net user kiosk ", Secret("touchScreen8"), " /add"),
    build_case(
        "command_line",
        '{"argv": ["az", "login", "--service-principal", "-u", "clinic-deploy", "-p", "',
        Secret(generate_string(URL_SAFE, 34)),
        '"]}',
    ),
    build_case("command_line", "mysql -h clinic-sql -P 3306 -u backup -p clinic_production"),
    build_case("command_line", "cargo test -p token_store2 --features secret-service -- --nocapture"),
    build_case("command_line", "vault kv get -field=password secret/clinic/rounds"),
    build_case(
        "command_line", "ansible-playbook site.yml --ask-vault-pass --private-key ~/.ssh/clinic_ed25519 -u deploy"
    ),
    build_case(
        "command_line",
        "Arguments\n",
        "    --admin-password : Password for the VM if authentication type is 'Password'.\n",
        "    --sas-token      : Shared access signature.",
    ),
    build_case("command_line", "az keyvault secret show --vault-name clinic-kv --name sql-password-2025"),
    build_case(
        "command_line", "rails generate migration AddResetTokenToUsers reset_token:string password_digest:string"
    ),
    build_case("command_line", "scp -P 2222 -p release-4.18.2.tar.gz bastion:/srv/releases/"),
    build_case(
        "http_dump",
        "GET /api/v4/projects/88/jobs HTTP/1.1\n",
        "Host: gitlab.larkfield.test\n",
        "PRIVATE-TOKEN: ",
        Secret(generate_string(URL_SAFE, 20)),
    ),
    build_case(
        "http_dump",
        "< HTTP/2 200\n",
        "< set-cookie: .AspNetCore.Identity.Application=",
        Secret("CfDJ8" + generate_string(URL_SAFE, 90)),
        "; path=/; secure; httponly",
    ),
    build_case(
        "http_dump",
        "POST /realms/staff/protocol/openid-connect/token HTTP/1.1\r\n",
        "\r\n",
        "grant_type=password&username=triage&password=",
        Secret("W%40iting%2BRoom"),
        "&client_id=portal",
    ),
    build_case(
        "http_dump",
        "CONNECT updates.internal:443 HTTP/1.1\n",
        "Proxy-Authorization: Basic ",
        Secret(encode_base64("patching:TuesdayNight2")),
    ),
    build_case(
        "http_dump",
        "Request Headers\n",
        "Cookie: tz=UTC; remember_user_token=",
        Secret(generate_string(URL_SAFE, 52)),
        "; sidebar=open",
    ),
    build_case(
        "http_dump",
        '-> "HTTP/1.1 201 Created\\r\\n"\n',
        '-> "{\\"id\\":41,\\"signing_secret\\":\\"',
        Secret(generate_string(ALPHANUMERIC, 40)),
        '\\"}"',
    ),
    build_case(
        "http_dump",
        'Started GET "/users/password/edit?reset_password_token=',
        Secret(generate_string(URL_SAFE, 20)),
        '" at 2025-03-04 10:12:09',
    ),
    build_case(
        "http_dump",
        "Key               Value\n",
        "Content-Type      {application/json}\n",
        "X-Functions-Key   {",
        Secret(generate_string(URL_SAFE, 54) + "=="),
        "}",
    ),
    build_case(
        "http_dump",
        "POST /ClaimService.svc HTTP/1.1\n",
        "Content-Type: text/xml\n",
        "\n",
        '<wsse:UsernameToken><wsse:Username>claims</wsse:Username><wsse:Password Type="PasswordText">',
        Secret("Soap.Opera.7"),
        "</wsse:Password></wsse:UsernameToken>",
    ),
    build_case(
        "http_dump", "HTTP/1.1 407 Proxy Authentication Required\n", 'Proxy-Authenticate: Basic realm="Larkfield"'
    ),
    build_case(
        "http_dump",
        "x-ms-request-id: ",
        generate_uuid(),
        "\n",
        'ETag: "0x8D',
        generate_string(UPPER_HEX, 13),
        '"\n',
        "Content-Length: 3108274142",
    ),
    build_case(
        "http_dump", "Vary: Cookie, Authorization\n", "X-Token-Expires-In: 1800\n", "Cache-Control: private, no-store"
    ),
    build_case("http_dump", "GET {{baseUrl}}/appointments\n", "Authorization: Bearer <access_token>"),
    build_case("http_dump", "Cookie: tz=Europe%2FLondon; sidebar=collapsed; cookie_banner=dismissed"),
    build_case(
        "http_dump",
        "POST /v1/refunds HTTP/1.1\n",
        "Idempotency-Key: ",
        generate_uuid(),
        "\n",
        "Stripe-Version: 2025-02-24.acacia",
    ),
    build_case(
        "http_dump",
        "Processing by SessionsController#create as HTML\n",
        '  Parameters: {"authenticity_token"=>"[FILTERED]", "password"=>"[FILTERED]"}',
    ),
    build_case(
        "http_dump",
        "HTTP/1.1 400 Bad Request\n",
        "\n",
        '{"error":"invalid_grant","error_description":"Refresh token expired","token_type_hint":"refresh_token"}',
    ),
    build_case(
        "log_or_prose",
        "\x1b[0;33mchanged: [sql01] => (item={'name': 'agenda', 'password': '",
        Secret("Diary_Entry5"),
        "'})\x1b[0m",
    ),
    build_case(
        "log_or_prose",
        "2025-03-04T10:01:07Z [Note] [MY-010454] [Server] A temporary password is generated for root@localhost: ",
        Secret("q;Xh7k#Ru2wE"),
    ),
    build_case(
        "log_or_prose",
        "Hi support, the password I have been using is ",
        Secret("Charlie&Lola09"),
        ", can you check why it is rejected?",
    ),
    build_case(
        "log_or_prose",
        '=> #<SftpConfig host: "files.internal", user: "lab", password: "',
        Secret("centr1fuge-sp1n"),
        '", port: 22>',
    ),
    build_case(
        "log_or_prose", "Done. I changed the password to ", Secret("Harvest-2290"), " and unlocked the account."
    ),
    build_case(
        "log_or_prose",
        "Unseal Key 1: ",
        Secret(generate_base64(33)),
        "\n",
        "Unseal Key 2: ",
        Secret(generate_base64(33)),
        "\n",
        "\n",
        "Vault initialized with 2 key shares and a key threshold of 2.",
    ),
    build_case(
        "log_or_prose",
        "\x1b[1mUsername:\x1b[0m owner\n",
        "\x1b[1mPassword:\x1b[0m \x1b[32m",
        Secret("gingerbread-man"),
        "\x1b[0m",
    ),
    build_case(
        "log_or_prose", "For the waiting room tablet, sign in as reception with password ", Secret("Fr0ntD3sk!"), "."
    ),
    build_case(
        "log_or_prose",
        "warn: Gateway[0] Rejected token '",
        Secret(generate_string(ALPHANUMERIC, 36)),
        "' because its scope is too narrow",
    ),
    build_case(
        "log_or_prose",
        "test auth::password::rejects_sha1_hash ... ok\n",
        "test auth::token::refresh_after_3600s ... ok\n",
        "test result: ok. 42 passed; 0 failed",
    ),
    build_case("log_or_prose", "ERROR 1045 (28000): Access denied for user 'backup'@'localhost' (using password: YES)"),
    build_case(
        "log_or_prose",
        "The patient says the password is incorrect even after a reset. Her password was changed on Monday.",
    ),
    build_case("log_or_prose", "\x1b[32m  Passed\x1b[0m Clinic.Tests.ApiKeyTests.Rotate_Returns204 [118 ms]"),
    build_case(
        "log_or_prose", "type=REFRESH_TOKEN, realmId=", generate_uuid(), ", clientId=portal, grant_type=refresh_token"
    ),
    build_case(
        "log_or_prose",
        "BECOME password:\n",
        "PLAY [sql01] ****************\n",
        "TASK [mysql : Set root password] ****************",
    ),
    build_case("log_or_prose", "The secret to faster builds is caching. One token equals roughly four characters."),
    build_case("log_or_prose", "error: unexpected token: `=>`\n", "  --> src/secret.rs:118:27"),
    build_case(
        "other_language", "Das Kennwort für den Drucker lautet ", Secret("Brezel&Bier7"), ", bitte nicht weitergeben."
    ),
    build_case("other_language", "Usuario: recepcion\n", "Contraseña: ", Secret("Mariposa_azul4")),
    build_case("other_language", "UTILISATEUR_FTP=compta\n", "MOT_DE_PASSE_FTP=", Secret("Marseille!13")),
    build_case("other_language", "Olá, minha senha é ", Secret("saudade2020"), " e não consigo entrar."),
    build_case("other_language", '{"пользователь": "sklad", "пароль": "', Secret("Medved#77"), '"}'),
    build_case("other_language", "服务器登录密码是", Secret("Liu_520ok"), "，端口不变。"),
    build_case("other_language", "ユーザー名：uketsuke\n", "パスワード：", Secret("Fujisan3776!")),
    build_case("other_language", "login;hasło;dział\n", "kwojcik;", Secret("Pierogi#12"), ";kadry"),
    build_case("other_language", "아이디: manager\n", "비밀번호: ", Secret("Kimchi!2580")),
    build_case("other_language", "Das Kennwort ist abgelaufen und muss geändert werden."),
    build_case("other_language", "Contraseña: obligatoria, mínimo ocho caracteres"),
    build_case(
        "other_language",
        "fr:\n",
        '  password: "Mot de passe"\n',
        '  password_confirmation: "Confirmation du mot de passe"',
    ),
    build_case("other_language", "A senha é inválida. Tente novamente em 15 minutos."),
    build_case("other_language", "Пароль = ПолучитьПарольПользователя(Логин);"),
    build_case("other_language", "密码错误次数超过5次，账号已锁定。"),
    build_case("other_language", '{"パスワード": "必須", "パスワード最小文字数": 12}'),
    build_case("other_language", "비밀번호: 8자 이상 입력하세요"),
    build_case("token_format", "Found in shell history, line 212: ", Secret("glpat-" + generate_string(URL_SAFE, 20))),
    build_case(
        "token_format",
        '{"request_id": "',
        Secret("sk-ant-api03-" + generate_string(URL_SAFE, 93) + "AA"),
        '", "status": "queued"}',
    ),
    build_case(
        "token_format", 'var client = new StripeClient("', Secret("sk_live_" + generate_string(ALPHANUMERIC, 99)), '");'
    ),
    build_case(
        "token_format",
        format_pem_boundary("BEGIN", "OPENSSH "),
        "\n",
        Secret(generate_string(ALPHANUMERIC, 70)),
        "\n",
        Secret(generate_string(ALPHANUMERIC, 70)),
        "\n",
        Secret(generate_base64(40)),
        "\n",
        format_pem_boundary("END", "OPENSSH "),
    ),
    build_case("token_format", "Redirected to https://portal.larkfield.test/cb#", Secret(generate_jwt())),
    build_case(
        "token_format",
        '{"encoding": "base64", "file_name": ".env", "content": "',
        Secret(encode_base64("DB_HOST=sql01 DB_PASSWORD=" + generate_string(ALPHANUMERIC, 14))),
        '"}',
    ),
    build_case(
        "token_format",
        'ok: [mq01] => {"content": "',
        Secret(encode_base64("amqp://ops:" + generate_string(ALPHANUMERIC, 12) + "@mq:5672/")),
        '", "encoding": "base64"}',
    ),
    build_case(
        "token_format",
        "notify https://discord.com/api/webhooks/",
        generate_string(string.digits, 19),
        "/",
        Secret(generate_string(URL_SAFE, 68)),
    ),
    build_case("token_format", "clipboard: ", Secret("hvs.CAESI" + generate_string(URL_SAFE, 90))),
    build_case("token_format", "customData: ", Secret(encode_base64('{"user":"ops","password":"Cloud-Init-48"}'))),
    build_case("token_format", "[Peer]\n", "PublicKey = ", generate_base64(32), "\n", "PersistentKeepalive = 25"),
    build_case(
        "token_format",
        "-----BEGIN CERTIFICATE-----\n",
        "MIIB",
        generate_base64(45),
        "\n",
        generate_base64(48),
        "\n",
        "-----END CERTIFICATE-----",
    ),
    build_case("token_format", "System.Text.Json, Version=9.0.0.0, Culture=neutral, PublicKeyToken=cc7b13ffcd2ddd51"),
    build_case(
        "token_format",
        '{"id": "pi_',
        generate_string(ALPHANUMERIC, 24),
        '", "customer": "cus_',
        generate_string(ALPHANUMERIC, 14),
        '", "status": "succeeded"}',
    ),
    build_case("token_format", "Switched to branch 'task-sk-1042-migrate-appointment-reminders'"),
    build_case("token_format", "Live keys begin with sk_live_ and personal access tokens with glpat-."),
    build_case(
        "token_format", '{"payload_encoding": "base64", "payload": "', encode_base64('{"ward":3,"beds_free":11}'), '"}'
    ),
    build_case("token_format", "Thumbprint : ", generate_string(UPPER_HEX, 40), "\n", "HasPrivateKey : True"),
    build_case("personal_identifier", "Bitte überweisen Sie den Betrag auf ", Secret(generate_iban("AT", " ")), "."),
    build_case(
        "personal_identifier", "<CdtrAcct><Id><IBAN>", Secret(generate_iban("IE", "")), "</IBAN></Id></CdtrAcct>"
    ),
    build_case(
        "personal_identifier", "My new bank details are ", Secret(generate_iban("BE", " ")), " from next month."
    ),
    build_case(
        "personal_identifier",
        "The patient gave her social security number as ",
        Secret(generate_ssn("-")),
        " at intake.",
    ),
    build_case("personal_identifier", '{"claim": 90211, "patientSsn": ', Secret(generate_ssn("")), "}"),
    build_case(
        "personal_identifier",
        "| Member | SSN | Plan |\n",
        "|---|---|---|\n",
        "| E. Baptiste | ",
        Secret(generate_ssn(" ")),
        " | Gold |",
    ),
    build_case(
        "personal_identifier",
        "Caller read out her card, ",
        Secret(generate_card_number("5301", 16, "-")),
        ", for the copay.",
    ),
    build_case(
        "personal_identifier", '{"cardNumber": ', Secret(generate_card_number("4716", 16, "")), ', "expiry": "11/28"}'
    ),
    build_case("personal_identifier", "Amex on file: ", Secret(generate_card_number("3714", 15, " "))),
    build_case(
        "personal_identifier", '{"ticks": 638766432001234567, "sequence": 5500123498761235, "offset": 219099999}'
    ),
    build_case("personal_identifier", '{"brand": "mastercard", "last4": "5100", "exp_year": 2028}'),
    build_case(
        "personal_identifier", "validates :iban, length: { in: 15..34 }\n", "encrypts :ssn, deterministic: true"
    ),
    build_case("personal_identifier", "== 20250304101207 AddIbanToPayees: migrated (0.0412s) =="),
    build_case("personal_identifier", "Lot 305-44-1862 expires in June, reorder from the pharmacy."),
    build_case("personal_identifier", "GTIN 05012345678900, nitrile gloves, size M"),
    build_case("personal_identifier", "Innodb_data_read\t4929817364480\n", "Bytes_sent\t371449635398"),
    build_case("personal_identifier", "Card number: **** **** **** ****\n", "Social security number: on file"),
]
