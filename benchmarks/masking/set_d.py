"""Blind masking evaluation set. The cases are made up and model-labelled.

CASES holds (kind, text, secret values); a negative has no secret values.
In TEMPLATES, guillemets delimit a secret and <%...%> is a value generated from a seeded RNG.
"""

import base64
import random
import re
import string

RNG = random.Random(4101)
ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALPHANUMERIC,
    "b": ALPHANUMERIC + "+/",
    "u": ALPHANUMERIC + "-_",
    "h": "0123456789abcdef",
    "d": string.digits,
    "U": string.ascii_uppercase + "234567",
}


def generate_value(match: re.Match[str]) -> str:
    """Expand one generator placeholder."""
    name, _, argument = match[1].partition(":")
    if name == "base64":
        return base64.b64encode(argument.encode()).decode()
    if name == "uuid":
        return "-".join("".join(RNG.choices(ALPHABETS["h"], k=length)) for length in (8, 4, 4, 4, 12))
    if name == "jwt":
        parts = (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"%d"}' % RNG.randrange(10**9), RNG.randbytes(32))
        return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    if name == "pem":
        return f"-----{argument} PRIVATE KEY-----"
    if name in ("card", "iban"):
        pattern, _, separator = argument.partition(":")
        value = re.sub("#", lambda _: RNG.choice(string.digits), pattern)
        if name == "card":
            total = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(value[::-1]))
            value += str(-total % 10)
        else:
            number = int("".join(str(int(character, 36)) for character in value[2:] + value[:2] + "00"))
            value = f"{value[:2]}{98 - number % 97:02}{value[2:]}"
        return separator.join(re.findall(".{1,4}", value))
    return "".join(RNG.choices(ALPHABETS[name[0]], k=int(name[1:])))


def build_case(kind: str, template: str) -> tuple[str, str, list[str]]:
    """Expand template and check that each secret occurs exactly once in the text."""
    marked_text = re.sub("<%(.+?)%>", generate_value, template)
    secrets = re.findall("«(.+?)»", marked_text, re.DOTALL)
    text = re.sub("[«»]", "", marked_text)
    if any(text.count(secret) != 1 for secret in secrets):
        raise ValueError(f"A secret does not occur exactly once in template {template!r}")
    return kind, text, secrets


TEMPLATES: list[tuple[str, str]] = [
    ("assignment", "DB_HOST=db1\nDB_PASSWORD_STAGING=«Maple!Syrup88»\nDB_PORT=5432"),
    ("assignment", "API_KEYS=«<%a28%>»,«<%a28%>»"),
    ("assignment", "export AZURE_DEVOPS_PAT=«<%a52%>»"),
    ("assignment", "spring.datasource.password=«orchid-tunnel-42»"),
    ("assignment", "[smtp]\nuser = grafana\npassword = «bluewhale»"),
    ("assignment", "SECRET_KEY_BASE=«<%h64%>»"),
    ("assignment", 'RESTIC_PASSWORD="«copper lantern ferry moss»"'),
    ("assignment", "MYSQL_PWD=«r00tR00t»"),
    ("assignment", "storePassword=«andr0idRel»\nkeyAlias=upload"),
    ("assignment", 'network={\n  ssid="Loft"\n  psk="«sunflower1987»"\n}'),
    ("assignment", "[Interface]\nPrivateKey = «<%b43%>=»\nListenPort = 51820"),
    ("assignment", 'Environment="WEBHOOK_SECRET_V2=«<%a24%>»"'),
    ("assignment", "SMTP_PASS='«k9#Lm$2vQ;x»'"),
    ("assignment", "PASSWORD_MIN_LENGTH=12"),
    ("assignment", "DB_PASSWORD=${DB_PASSWORD}"),
    ("assignment", "POSTGRES_PASSWORD_FILE=/run/secrets/pg_password"),
    ("assignment", "TOKEN_TTL_SECONDS=3600"),
    ("assignment", "MAX_TOKENS=4096"),
    ("assignment", "password_encryption = scram-sha-256"),
    ("assignment", "SECRET_NAME=prod/billing/database"),
    ("assignment", "[Peer]\nPublicKey = <%b43%>="),
    ("assignment", "API_KEY=<your-api-key>"),
    ("assignment", "PWD=/home/build/app2\nOLDPWD=/srv"),
    ("assignment", "CACHE_KEY=deps-linux-<%h16%>"),
    ("sibling_fields", "        env:\n          - name: PGPASSWORD\n            value: «Tr1cky-Otter»"),
    ("sibling_fields", '{"db_password":{"sensitive":true,"type":"string","value":"«<%a18%>»"}}'),
    (
        "sibling_fields",
        ('{"Name":"prod/orders","SecretString":"{\\"username\\":\\"app\\",\\"password\\":\\"«Wint3r-Harbor»\\"}"}'),
    ),
    ("sibling_fields", '{"Parameter":{"Name":"/orders/db","Type":"SecureString","Value":"«<%a20%>»"}}'),
    (
        "sibling_fields",
        ('{"headers":[{"name":"Accept","value":"*/*"},{"name":"X-Api-Key","value":"«<%h32%>»"}]}'),
    ),
    (
        "sibling_fields",
        ('[{"name":"sessionid","value":"«<%a32%>»","domain":"shop.test","httpOnly":true}]'),
    ),
    ("sibling_fields", '{"action":"fill","selector":"#password","value":"«Biscuit2019!»"}'),
    ("sibling_fields", '{"element":"Password textbox","ref":"e14","text":"«ilovemango7»"}'),
    ("sibling_fields", '[{"ParameterKey":"MasterUserPassword","ParameterValue":"«Granite55Peak»"}]'),
    ("sibling_fields", "- value: «<%a26%>»\n  name: PARTNER_TOKEN"),
    (
        "sibling_fields",
        ('{"key":"DEPLOY_TOKEN","variable_type":"env_var","value":"«<%a20%>»","protected":true}'),
    ),
    (
        "sibling_fields",
        ("<property>\n <name>javax.jdo.option.ConnectionPassword</name>\n <value>«hiveP4ss»</value>\n</property>"),
    ),
    (
        "sibling_fields",
        ("- name: PGPASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: pg-auth\n      key: password"),
    ),
    ("sibling_fields", '{"vpc_id":{"sensitive":false,"type":"string","value":"vpc-<%h17%>"}}'),
    ("sibling_fields", '{"Parameter":{"Name":"/orders/region","Type":"String","Value":"eu-west-1"}}'),
    ("sibling_fields", '{"action":"fill","selector":"#search","value":"reset password"}'),
    ("sibling_fields", '{"name":"X-Request-Id","value":"<%uuid%>"}'),
    ("sibling_fields", "- name: TOKEN_ISSUER\n  value: orders-auth-v2"),
    ("sibling_fields", '{"Key":"Environment","Value":"staging2"}'),
    ("sibling_fields", '{"action":"click","selector":"#show-password","timeout":5000}'),
    ("sibling_fields", '<input type="password" name="password" autocomplete="current-password">'),
    ("table", "username,password,role\nmira,«Pebble#771»,admin\ntom,«dragonfly»,viewer"),
    ("table", "service\tapi_key\tplan\ngeo\t«<%h32%>»\tfree"),
    ("table", " id | login | password\n----+-------+-----------\n  1 | ops   | «Qwerty!234»\n(1 row)"),
    ("table", "| Env | User | Password |\n|---|---|---|\n| QA | tester | «Lemon-Tree-9» |"),
    (
        "table",
        ("==== Data ====\nKey         Value\n---         -----\npassword    «<%a16%>»\nusername    reports"),
    ),
    ("table", "-[ RECORD 1 ]------\nname      | sync\napi_token | «<%a30%>»"),
    ("table", "| Host | db2 |\n| Admin password | «N0rthStar!» |"),
    ("table", "User name,Access key ID,Secret access key\nci,AKIA_REDACTED,«<%b40%>»"),
    ("table", "NAME      TOKEN                      EXPIRES\nrunner1   «<%a24%>»   never"),
    ("table", "name;pwd;group\nkiosk;«front2desk»;lobby"),
    (
        "table",
        ("<table><tr><th>User</th><th>Password</th></tr><tr><td>lab</td><td>«Helium_24»</td></tr></table>"),
    ),
    ("table", "NAME     TYPE     DATA   AGE\ndb-secret   Opaque   2   41d"),
    ("table", "4.0K\t./secrets\n128M\t./tokens\n1.2G\t./node_modules"),
    (
        "table",
        (" column_name | data_type\n-------------+----------\n password    | varchar(255)\n api_key     | text"),
    ),
    ("table", "| Option | Description |\n|---|---|\n| password | Password for the database user |"),
    ("table", "model,input_tokens,output_tokens\nsmall,18231,922"),
    ("table", "STATUS  WORKFLOW  ID           ELAPSED\nok      CI        <%d11%>  2m4s"),
    ("table", "user,password_changed_at\nmira,2026-03-04"),
    (
        "table",
        ("Key              Value\n---              -----\ntoken_duration   768h\ntoken_renewable  true"),
    ),
    ("table", "key\tsummary\nOPS-4412\tRotate tokens"),
    ("token_format", "remote rejected, tried «ghp_<%a36%>»"),
    ("token_format", '{"id":"«sk_live_<%a24%>»","status":"active"}'),
    ("token_format", "bot connected with «xoxb-<%d12%>-<%d13%>-<%a24%>»"),
    ("token_format", "use «sk-ant-api03-<%u93%>AA» for the batch"),
    ("token_format", "https://maps.example.test/js?v=3&k=«AIza<%u35%>»"),
    ("token_format", "found «npm_<%a36%>» in layer 4"),
    ("token_format", '{"data":"«<%jwt%>»"}'),
    ("token_format", "<%pem:BEGIN RSA%>\n«<%b64%>»\n«<%b64%>»\n<%pem:END RSA%>"),
    ("token_format", "mailer: «SG.<%u22%>.<%u43%>»"),
    ("token_format", '{"client_id":"«dop_v1_<%h64%>»"}'),
    ("token_format", "POST https://hooks.slack.com/services/T<%U8%>/B<%U10%>/«<%a24%>»"),
    ("token_format", '{"blob":"«<%base64:DB_PASSWORD=Velvet-Comet-31%>»"}'),
    ("token_format", "commit <%h40%>"),
    ("token_format", "Digest: sha256:<%h64%>"),
    ("token_format", '"integrity": "sha512-<%b86%>=="'),
    ("token_format", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI<%b43%> deploy"),
    ("token_format", '{"id":"toolu_01<%a22%>","type":"tool_use"}'),
    ("token_format", '{"id":"pi_<%a24%>","customer":"cus_<%a14%>"}'),
    ("token_format", "Classic tokens start with ghp_ and fine-grained ones with github_pat_."),
    ("token_format", '{"blob":"<%base64:The build finished without warnings%>"}'),
    ("token_format", "pod/token-service-7d9f8b6c54-x2kqp created"),
    ("source_code", "define('DB_PASSWORD', '«wp!Garden63»');"),
    ("source_code", 'conn = psycopg.connect(host="db", user="etl", password="«etl_n1ghtly»")'),
    ("source_code", 'const apiKey = "«<%a32%>»";'),
    ("source_code", 'DriverManager.getConnection(url, "scott", "«Tiger#2020»");'),
    ("source_code", 'requests.get(url, auth=("svc", "«Moonlit8River»"))'),
    ("source_code", 'os.environ["SIGNING_SECRET"] = "«<%h40%>»"'),
    ("source_code", "await page.getByLabel('Password').fill('«Pumpkin$55»');"),
    ("source_code", "CREATE USER report WITH PASSWORD '«r3port-only»';"),
    ("source_code", 'var jwtSecret = []byte("«<%a28%>»")'),
    ("source_code", '#define WIFI_PASSWORD "«casaverde22»"'),
    ("source_code", 'secret = os.getenv("APP_SECRET", "«<%a22%>»")'),
    ("source_code", 'smtp.login("alerts", "«Fjord!Mail4»")'),
    ("source_code", "def login(username: str, password: SecretStr) -> Token:"),
    ("source_code", 'password = request.form["password"]'),
    ("source_code", "const token = await getAccessToken(scope);"),
    ("source_code", 'if len(password) < 8:\n    raise ValueError("Password too short")'),
    ("source_code", "define('DB_PASSWORD', getenv('DB_PASSWORD'));"),
    ("source_code", "interface Login { password: string; apiKey?: string }"),
    ("source_code", "self.api_key = api_key"),
    ("source_code", 'PASSWORD_FIELD = "input[name=password]"'),
    ("source_code", "token = tokens[index + 1]"),
    ("source_code", "hashed_password = bcrypt.hashpw(raw, salt)"),
    ("source_code", "UPDATE users SET password = $1 WHERE id = $2;"),
    ("structured_document", '<add key="SmtpPassword" value="«Out1ook!Relay»" />'),
    (
        "structured_document",
        ("<server><id>nexus</id><username>ci</username><password>«mvnDeploy77»</password></server>"),
    ),
    ("structured_document", "database:\n  password: |\n    «Silent-Walrus-08»\n  pool: 5"),
    (
        "structured_document",
        ("kind: Secret\nmetadata:\n  name: app\ndata:\n  db: «<%base64:Cobalt-Heron-19%>»"),
    ),
    ("structured_document", '{"auths":{"registry.test":{"auth":"«<%base64:ci:Pushing4Images%>»"}}}'),
    ("structured_document", '{"user":"till3","password":«48201937»}'),
    ("structured_document", "api_tokens:\n  - «<%a24%>»\n  - «<%a24%>»"),
    ("structured_document", '{"oauth":{"clientId":"web","clientSecret":"«<%u34%>»"}}'),
    ("structured_document", '<user username="manager" password="«t0mcatMgr»" roles="manager-gui"/>'),
    ("structured_document", "client_secret: >-\n  «<%a40%>»"),
    ("structured_document", '{"passwords":{"admin":"«Acorn*Hill3»","guest":"«visit0r24»"}}'),
    ("structured_document", "password: ${{ secrets.REGISTRY_PASSWORD }}"),
    ("structured_document", '<path d="M12 4.5 3.2 118 45 6789 4111 20.5 1024 768z"/>'),
    ("structured_document", '{"password":{"type":"string","minLength":8}}'),
    ("structured_document", '<add key="PasswordResetUrl" value="/account/reset" />'),
    ("structured_document", "auth:\n  existingSecret: redis-auth\n  passwordKey: redis-password"),
    ("structured_document", '{"password":null,"has_token":true}'),
    ("structured_document", "permissions:\n  id-token: write\n  contents: read"),
    ("structured_document", '{"token_type":"Bearer","expires_in":3599}'),
    ("structured_document", '{"jsonwebtoken":"^9.0.2","passport":"0.7.0"}'),
    ("diff", '  ~ password = "«OldCedar11»" -> "«NewCedar12»"'),
    ("diff", "@@ -2 +2 @@\n-REDIS_PASSWORD=«cache0ne»\n+REDIS_PASSWORD=«<%a20%>»"),
    ("diff", "   - name: ADMIN_PASSWORD\n-    value: «Spruce#1a»\n+    value: «Spruce#2b»"),
    ("diff", "3c3\n< api_key: «<%h32%>»\n---\n> api_key: «<%h32%>»"),
    ("diff", "\x1b[32m+  secret_token: «<%a30%>»\x1b[0m"),
    ("diff", '-  password: "«Falcon9ine»",\n+  password: process.env.DB_PASSWORD,'),
    ("diff", "  ~ password = (sensitive value)"),
    ("diff", '  ~ instance_type = "t3.small" -> "t3.large"'),
    ("diff", "-password_min_length: 8\n+password_min_length: 14"),
    ("diff", "diff --git a/token.py b/token.py\nindex 3fa91c2..b71e0d4 100644"),
    ("diff", "-  token: oldToken,\n+  token: refreshedToken,"),
    ("command_line", "mysql -u root -p«Sakila!2024» shop"),
    ("command_line", "curl -u admin:«Jenk1nsAdm» https://ci.test/api/json"),
    ("command_line", "sshpass -p '«raspberry42»' ssh pi-lab"),
    ("command_line", "docker login -u ci -p «<%a20%>» registry.test"),
    ("command_line", "redis-cli -h cache -a «Red1sCache» ping"),
    ("command_line", "kubectl create secret generic db --from-literal=password=«Plum-Jam-60»"),
    ("command_line", "openssl pkcs12 -export -in c.pem -passout pass:«Export!55»"),
    ("command_line", '{"command":"helm install db pg --set auth.postgresPassword=«H3lmChart»"}'),
    ("command_line", "echo 'deploy:«Anchor_902»' | chpasswd"),
    ("command_line", "vault login «hvs.<%a90%>»"),
    ("command_line", "aws configure set aws_secret_access_key «<%b40%>»"),
    ("command_line", "mkdir -p build/out2024"),
    ("command_line", "docker run -p 8080:80 -u 1000:1000 nginx:1.27"),
    ("command_line", "mysql -u root -p inventory"),
    ("command_line", "docker login --password-stdin registry.test"),
    ("command_line", 'curl -H "Authorization: Bearer $TOKEN" https://api.test/v1'),
    ("command_line", "ssh -p 2222 -i ~/.ssh/id_ed25519 bastion"),
    ("command_line", "  --password TEXT   Password for the account"),
    ("command_line", "kubectl get secret db-auth-v2 -o yaml"),
    ("http_dump", "> GET /v1/me HTTP/1.1\n> Authorization: Bearer «<%a40%>»"),
    ("http_dump", "Authorization: Basic «<%base64:ops:Turnip-Field4%>»"),
    ("http_dump", "HTTP/1.1 302 Found\nSet-Cookie: JSESSIONID=«<%h32%>»; Path=/; HttpOnly"),
    ("http_dump", "Cookie: theme=dark; PHPSESSID=«<%h26%>»"),
    ("http_dump", "POST /login HTTP/1.1\n\nusername=lena&password=«Ros%40lind9»&remember=1"),
    ("http_dump", '"GET /feed?access_token=«<%a32%>»&limit=5 HTTP/1.1" 200'),
    ("http_dump", "PRIVATE-TOKEN: «<%a20%>»"),
    ("http_dump", 'Content-Disposition: form-data; name="password"\n\n«Harvest!Moon3»\n--boundary'),
    ("http_dump", 'ETag: "<%h32%>"'),
    ("http_dump", 'WWW-Authenticate: Bearer realm="api", error="invalid_token"'),
    ("http_dump", "Set-Cookie: lang=en-GB; Path=/"),
    ("http_dump", "Access-Control-Allow-Headers: Authorization, X-Api-Key"),
    ("http_dump", "x-ratelimit-remaining-tokens: 149984"),
    ("http_dump", "traceparent: 00-<%h32%>-<%h16%>-01"),
    ("http_dump", "GET /search?key=colour&page=2 HTTP/1.1"),
    ("log_or_prose", "The staging password is «Kettle!Drum5», please change it afterwards."),
    ("log_or_prose", "\x1b[1mPassword:\x1b[0m \x1b[33m«<%a14%>»\x1b[0m"),
    ("log_or_prose", "[Note] A temporary password is generated for root@localhost: «q7;Hd<%a8%>»"),
    ("log_or_prose", "DEBUG login params={'user': 'kai', 'passwd': '«skate4life»'}"),
    ("log_or_prose", "I reset your password to «Welcome#4821». Try again now."),
    ("log_or_prose", "Unseal Key 1: «<%b44%>»"),
    ("log_or_prose", "Log in as admin with password `«Tundra-Fox-2»`."),
    ("log_or_prose", "Your new API key (shown once):\n\n  «<%a40%>»"),
    ("log_or_prose", "level=info msg=connected user=sync token=«<%h32%>»"),
    ("log_or_prose", "--- PASS: TestRefreshToken2FA (0.02s)"),
    ("log_or_prose", 'FATAL: password authentication failed for user "app"'),
    ("log_or_prose", "The password is incorrect. Try again."),
    ("log_or_prose", "SyntaxError: Unexpected token: '}'"),
    ("log_or_prose", "tests/test_auth.py::test_password_reset PASSED [ 42%]"),
    ("log_or_prose", "\x1b[32mPASS\x1b[0m src/oauth2Token.test.ts"),
    ("log_or_prose", "Your API key was revoked on 2026-11-02."),
    ("log_or_prose", "Password: ********"),
    ("log_or_prose", "Accepted publickey for git: ED25519 SHA256:<%b43%>"),
    ("other_language", "Benutzer: hans\nPasswort: «Sommer2023!»"),
    ("other_language", "contraseña: «Mariposa#17»"),
    ("other_language", "Le mot de passe est «Baguette75!» pour le serveur."),
    ("other_language", "数据库密码:«Zhang@8866x»"),
    ("other_language", "パスワード: «sakura0412»"),
    ("other_language", "Пароль: «Berezka_91»"),
    ("other_language", "SENHA_BANCO=«Praia2022»"),
    ("other_language", '{"gebruiker":"jan","wachtwoord":"«Fiets!123»"}'),
    ("other_language", "Passwort: mindestens 12 Zeichen"),
    ("other_language", '{"password":"Contraseña","login":"Entrar"}'),
    ("other_language", "Le mot de passe est obligatoire."),
    ("other_language", "密码:不能为空"),
    ("other_language", "Пароль должен содержать 8 символов."),
    ("other_language", "パスワードを再設定してください。"),
    ("personal_identifier", "Please refund to «<%iban:DE37040044##########: %>»."),
    ("personal_identifier", '{"iban":"«<%iban:GBNWBK601613########%>»"}'),
    ("personal_identifier", "SSN: «529-41-7736»"),
    ("personal_identifier", '{"ssn":"«418630925»"}'),
    ("personal_identifier", '{"card_number":«<%card:4539###########%>»,"exp":"09/29"}'),
    ("personal_identifier", "My card «<%card:5412###########: %>» was charged twice."),
    ("personal_identifier", "employee,ssn\nE17,«362-58-1904»"),
    ("personal_identifier", "Amex «<%card:37############%>» declined"),
    ("personal_identifier", "payee;account\nAcme;«<%iban:AT19043###########%>»"),
    ("personal_identifier", '{"timestamp_ms":1799345042113}'),
    ("personal_identifier", "Order 114-3920571-6642018 shipped"),
    ("personal_identifier", "Card ending in 4821"),
    ("personal_identifier", "ISBN 978-0-13-468599-1"),
    ("personal_identifier", '{"iban_required":true,"ssn_format":"XXX-XX-XXXX"}'),
    ("personal_identifier", "Part number 482-19-3307 is in stock"),
    ("space_separated", "machine git.test login ci password «Netrc!Pass8»"),
    ("space_separated", "ENV ADMIN_PASSWORD «d0ckerAdmin»"),
    ("space_separated", "port 6379\nrequirepass «<%a22%>»"),
    ("space_separated", " user admin insecure-password «Pr0xyStats»"),
    ("space_separated", "set -x API_TOKEN «<%h32%>»"),
    ("space_separated", "snmp-server community «n0cReadOnly» RO"),
    ("space_separated", "rootpw «Ldap-Root-7»"),
    ("space_separated", "PasswordAuthentication no"),
    ("space_separated", "ENV TOKEN_PATH /var/run/token"),
    ("space_separated", "password requisite pam_pwquality.so retry=3"),
    ("space_separated", "ssl_certificate_key /etc/ssl/private/site.key;"),
    ("space_separated", "ARG NPM_TOKEN\nRUN npm ci"),
    ("connection_string", "postgres://app:«Elephant_33»@db:5432/app"),
    ("connection_string", "shop:«G0pherDb»@tcp(10.0.0.5:3306)/shop"),
    ("connection_string", "Server=sql1;User Id=sa;Password=«Str0ng!Sql»;"),
    ("connection_string", "redis://:«<%a18%>»@cache:6379/0"),
    ("connection_string", "sqlplus hr/«Oracle19c»@orcl"),
    ("connection_string", "host=pg dbname=bi user=bi password=«sunnyday5» sslmode=require"),
    ("connection_string", "$ cat ~/.pgpass\ndb1:5432:orders:app:«Pgp4ssFile»"),
    ("connection_string", "postgres://app:${PGPASSWORD}@db:5432/app"),
    ("connection_string", "Server=sql1;Integrated Security=true;"),
    ("connection_string", "redis://cache:6379/0"),
    ("connection_string", 'f"mysql://{user}:{password}@{host}/shop"'),
]

CASES: list[tuple[str, str, list[str]]] = [build_case(kind, text) for kind, text in TEMPLATES]
