"""Blind masking evaluation set. The cases are made up and model-labelled.

CASES holds (kind, text, secret values); a negative has no secret values.
In TEMPLATES, guillemets delimit a secret and <%...%> is a value generated from a seeded RNG.
"""

import base64
import random
import re
import string

RNG = random.Random(5202)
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
    ("assignment", "MQ_HOST=mq\nRABBIT_PASSWORD_UAT=«Carrot?Cake41»\nMQ_PORT=5672"),
    ("assignment", 'ACCESS_TOKENS="«<%h30%>» «<%h30%>»"'),
    ("assignment", "JIRA_PAT=«<%b44%>»"),
    ("assignment", "quarkus.mailer.password=«violet-bridge-73»"),
    ("assignment", "[database]\nusername = keystone\npasswd = «greenturtle»"),
    ("assignment", "N8N_ENCRYPTION_KEY=«<%a32%>»"),
    ("assignment", "export BORG_PASSPHRASE='«amber violin cloud stair»'"),
    ("assignment", "FTP_PW=«upl0adMe»"),
    ("assignment", "ssl.truststore.password=«k4fkaTrust»\nssl.protocol=TLS"),
    ("assignment", "ssid=Workshop\nwpa_passphrase=«hedgehog2004»"),
    ("assignment", "[storage]\naccount = media\naccount_key = «<%b86%>==»"),
    ("assignment", '$env:CLIENT_SECRET_OLD = "«<%u30%>»"'),
    ("assignment", 'LDAP_BIND_PASS="«x4&Tz^8p,W!»"'),
    ("assignment", "PASSWORD_HISTORY_COUNT=24"),
    ("assignment", "MQ_PASSWORD=%MQ_PASSWORD%"),
    ("assignment", "MINIO_SECRET_KEY_FILE=/etc/minio/key"),
    ("assignment", "REFRESH_TOKEN_LIFETIME=14d"),
    ("assignment", "TOKENIZER=cl100k_base"),
    ("assignment", "password_hasher = argon2id"),
    ("assignment", "TOKEN_URL=https://sso.test/oauth2/token"),
    ("assignment", "VAPID_PUBLIC_KEY=B<%u86%>"),
    ("assignment", "CLIENT_SECRET=YOUR_CLIENT_SECRET"),
    ("assignment", "BYPASS_CACHE=1\nPASS_RATE=0.97"),
    ("assignment", "PARTITION_KEY=tenant_2026_11"),
    ("sibling_fields", "  variables:\n    - name: sonarPassword\n      value: «Gr4nd-Badger»"),
    (
        "sibling_fields",
        ('{\n "broker_token": {\n  "sensitive": true,\n  "type": "string",\n  "value": "«<%a24%>»"\n }\n}'),
    ),
    ("sibling_fields", '{"Name":"live/crm","SecretString":"«<%a26%>»","VersionStages":["AWSCURRENT"]}'),
    (
        "sibling_fields",
        ('{"Parameters":[{"Name":"/crm/smtp_password","Value":"«Aut7mn-Quay»","Version":3}]}'),
    ),
    (
        "sibling_fields",
        ('{"queryString":[{"name":"page","value":"2"},{"name":"apikey","value":"«<%a30%>»"}]}'),
    ),
    (
        "sibling_fields",
        ('{"cookies":[{"domain":"crm.test","name":"auth_token","path":"/","value":"«<%h40%>»"}]}'),
    ),
    ("sibling_fields", '{"tool":"type_text","locator":"input[type=password]","text":"«Waffles2021?»"}'),
    ("sibling_fields", '{"fields":[{"name":"Password","type":"textbox","value":"«mydogrufus3»"}]}'),
    (
        "sibling_fields",
        ('{"id":"password","type":"CONCEALED","label":"password","value":"«Basalt81Cove»"}'),
    ),
    ("sibling_fields", '{"value":"«<%a26%>»","slotSetting":false,"name":"PAYMENT_SECRET"}'),
    ("sibling_fields", '{"key":"bearerToken","value":"«<%a36%>»","enabled":true}'),
    ("sibling_fields", "<key>APIToken</key>\n<string>«<%h32%>»</string>"),
    ("sibling_fields", '{"name":"CRM_PASSWORD","valueFrom":"/crm/live/password"}'),
    ("sibling_fields", '{"zone_id":{"sensitive":false,"type":"string","value":"Z<%U19%>"}}'),
    ("sibling_fields", '{"Name":"/crm/password_expiry_days","Value":"90"}'),
    ("sibling_fields", '{"tool":"type_text","locator":"#title","text":"Token refresh fails"}'),
    ("sibling_fields", '{"name":"If-None-Match","value":"<%h24%>"}'),
    ("sibling_fields", "- name: SECRET_BACKEND\n  value: gcp-sm-v1"),
    ("sibling_fields", '{"key":"baseUrl","value":"https://crm.test/v3"}'),
    ("sibling_fields", '{"role":"textbox","name":"Password","ref":"s2e41"}'),
    (
        "sibling_fields",
        ('<label for="pwd">Password</label><input id="pwd" placeholder="Enter password">'),
    ),
    (
        "table",
        ("name,url,username,password\nwiki,wiki.test,ines,«Cactus&390»\ncrm,crm.test,raj,«butterscotch»"),
    ),
    ("table", "tenant\tclient_secret\tregion\nnorth\t«<%a32%>»\teu"),
    (
        "table",
        (
            "+------+------------+\n| user | passwd     |\n+------+------------+\n| we"
            "b  | «Asdfgh!567» |\n+------+------------+"
        ),
    ),
    ("table", "| System | Token | Owner |\n|:--|:--|:--|\n| Pager | `«<%a20%>»` | SRE |"),
    (
        "table",
        ("Key           Value\n---           -----\napi_key       «<%h28%>»\nendpoint      ledger"),
    ),
    ("table", "*** 1. row ***\n   login: batch\npassword: «Nightjar_62»"),
    ("table", "│ username │ nas │\n│ password │ «S0uthWind?» │"),
    ("table", '"app","secret","active"\n"mobile","«<%a32%>»","yes"'),
    ("table", "UserName   Password\n--------   --------\nsvc_scan   «<%a12%>!»"),
    ("table", "id|user|pass\n1|clerk|«back4office»"),
    ("table", "||Account||Password||\n|trainer|«Argon_36x»|"),
    ("table", "NAME          CREATED      REPLICATION\nsmtp-password   2026-05-01   automatic"),
    ("table", "12K\tcredentials\n340M\tapi_keys\n2.7G\ttarget"),
    ("table", "| Field | Type | Null |\n| passwd | char(60) | NO |\n| token | blob | YES |"),
    ("table", "| Variable | Required |\n|---|---|\n| API_TOKEN | yes |"),
    ("table", "suite,pass,fail\nauth,1204,3"),
    ("table", "PIPELINE     REF    SHA\n<%d10%>   main   <%h8%>"),
    ("table", "account;token_count\nnorth;88213"),
    ("table", "Name               Stmts  Miss  Cover\napp/password.py    142    9     94%"),
    ("table", "token\tlogprob\nhello\t-0.0312"),
    ("token_format", "clone failed using «glpat-<%u20%>»"),
    ("token_format", '{"id":"«shpat_<%h32%>»","enabled":true}'),
    ("token_format", "pasted from clipboard: «github_pat_<%a22%>_<%a59%>»"),
    ("token_format", "try «sk-proj-<%u74%>T3BlbkFJ<%u74%>» instead"),
    ("token_format", "https://api.telegram.org/bot«<%d10%>:AA<%u33%>»/getMe"),
    ("token_format", "notebook cell 3 contains «hf_<%a34%>»"),
    ("token_format", '["«<%jwt%>»"]'),
    ("token_format", "<%pem:BEGIN OPENSSH%>\n«<%b70%>»\n«<%b70%>»\n<%pem:END OPENSSH%>"),
    ("token_format", "workspace: «dapi<%h32%>»"),
    ("token_format", '{"request_id":"«lin_api_<%a40%>»"}'),
    ("token_format", "notify https://discord.com/api/webhooks/<%d18%>/«<%u68%>»"),
    ("token_format", 'payload: «<%base64:{"password":"Marble-Lynx-47"}%>»'),
    ("token_format", "HEAD is now at <%h12%> Fix token expiry"),
    ("token_format", 'checksum = "<%h64%>"'),
    ("token_format", "golang.org/x/oauth2 v0.21.0 h1:<%b43%>="),
    ("token_format", "recipient: age1<%h58%>"),
    ("token_format", '{"id":"chatcmpl-<%a29%>","object":"chat.completion"}'),
    ("token_format", '{"videoId":"<%u11%>","channelId":"UC<%u22%>"}'),
    ("token_format", "pip install sk-learn-extras hf_transfer"),
    ("token_format", 'payload: <%base64:{"page":4,"sort":"name"}%>'),
    ("token_format", "dist/assets/PasswordForm-<%a8%>.js 14.2 kB"),
    ("source_code", "Config::set('mail.password', '«lar!Meadow28»');"),
    ("source_code", "client = new MongoClient({ user: 'api', pass: '«m0ngo_daily»' });"),
    ("source_code", 'private static final String API_SECRET = "«<%a32%>»";'),
    ("source_code", 'var login = new NetworkCredential("svc", "«Panther#2018»");'),
    ("source_code", 'req.SetBasicAuth("probe", "«Starlit6Lake»")'),
    ("source_code", "ENV['HMAC_KEY'] = '«<%h40%>»'"),
    ("source_code", 'driver.find_element(By.ID, "password").send_keys("«Radish$82»")'),
    ("source_code", "ALTER USER audit IDENTIFIED BY '«aud1t-read»';"),
    ("source_code", 'const AUTH_TOKEN: &str = "«<%a28%>»";'),
    ("source_code", 'props.put("password", "«villarosa19»");'),
    ("source_code", "const secret = process.env.COOKIE_SECRET || '«<%a22%>»';"),
    ("source_code", '$p = ConvertTo-SecureString "«Delta!Admin6»" -AsPlainText -Force'),
    ("source_code", "fn verify(password: &str, token: Option<Token>) -> bool {"),
    ("source_code", "$password = $_POST['password'];"),
    ("source_code", "let secret = keyring.get_password()?;"),
    ("source_code", "if (password !== confirmPassword) setError('Passwords differ');"),
    ("source_code", 'props.put("password", config.getPassword());'),
    ("source_code", 'Password string `json:"password,omitempty"`'),
    ("source_code", "this.accessToken = response.accessToken;"),
    ("source_code", "const TOKEN_HEADER = 'X-Auth-Token';"),
    ("source_code", "CancellationToken token = source.Token;"),
    ("source_code", "password = models.CharField(max_length=128)"),
    ("source_code", "SELECT id FROM accounts WHERE api_key = :api_key;"),
    ("structured_document", '<property name="bindPassword" value="«Spr1ng!Bean»"/>'),
    (
        "structured_document",
        ("<wsse:Username>erp</wsse:Username><wsse:Password>«soapCall64»</wsse:Password>"),
    ),
    ("structured_document", "broker:\n  passphrase: |-\n    «Quiet-Pelican-53»\n  retries: 2"),
    ("structured_document", '{"kind":"Secret","data":{"smtp":"«<%base64:Indigo-Stoat-74%>»"}}'),
    ("structured_document", "users:\n- name: dev\n  user:\n    token: «<%a48%>»"),
    ("structured_document", '{"terminal":"T9","passcode":«730514»}'),
    ("structured_document", 'api_keys = [\n  "«<%a24%>»",\n  "«<%a24%>»",\n]'),
    ("structured_document", '{"installed":{"project":"sheets","refresh_token":"«<%u44%>»"}}'),
    ("structured_document", '<Server Host="files" User="web" Pass="«f1leDrop»"/>'),
    ("structured_document", "signing_secret: >\n  «<%h40%>»"),
    ("structured_document", '{"secrets":{"ldap":"«Birch*Dale8»","radius":"«sh4redOne»"}}'),
    ("structured_document", 'ansible_password: "{{ vault_ansible_password }}"'),
    ("structured_document", '<polyline points="4024 0071 5532 1180 312 44 9021 16"/>'),
    ("structured_document", '{"apiKey":{"type":"apiKey","in":"header"}}'),
    ("structured_document", '<property name="passwordEncoder" ref="bcryptEncoder"/>'),
    ("structured_document", "tls:\n  - secretName: crm-tls-2026"),
    ("structured_document", '{"secret":false,"token":""}'),
    ("structured_document", "secrets: inherit\npersist-credentials: false"),
    ("structured_document", '{"prompt_tokens":18234,"stop_token":"</s>"}'),
    ("structured_document", "<password>${env.REPO_PASSWORD}</password>"),
    ("diff", '  ~ adminPassword: "«PastElm31»" => "«NextElm32»"'),
    ("diff", "@@ -7 +7 @@\n-mqtt.password=«sens0rHub»\n+mqtt.password=«<%a20%>»"),
    ("diff", '   "name": "ROOT_PASSWORD",\n-  "value": "«Willow#3c»"\n+  "value": "«Willow#4d»"'),
    ("diff", 'changed auth_token: "«<%h32%>»" -> "«<%h32%>»"'),
    ("diff", "\x1b[31m-LICENSE_SECRET=«<%a30%>»\x1b[m"),
    ("diff", "-PASSWORD = '«Osprey7even»'\n+PASSWORD = read_secret()"),
    ("diff", "  + client_secret = (known after apply)"),
    ("diff", '  ~ token_validity = "30m" -> "60m"'),
    ("diff", "-secret_rotation_days = 30\n+secret_rotation_days = 90"),
    ("diff", " src/secrets.rs | 24 ++++--\n 1 file changed"),
    ("diff", "-check(password=plain)\n+check(password=normalized)"),
    ("command_line", "mariadb-dump -ubackup -p«Dump!2025x» crm"),
    ("command_line", "wget --user=mirror --password=«M1rrorGet» https://files.test/a.tgz"),
    ("command_line", "sqlcmd -S db -U sa -P '«pineapple73»'"),
    ("command_line", "az login --service-principal -u app -p «<%a34%>» --tenant corp"),
    ("command_line", "ldapsearch -x -D cn=admin -w «D1rectory» -b dc=corp"),
    ("command_line", "gh secret set DEPLOY_KEY --body «<%a30%>»"),
    ("command_line", "keytool -list -keystore app.jks -storepass «Store!83k»"),
    ("command_line", '{"cmd":"mosquitto_pub -u hub -P «Br0kerPub» -t lights -m on"}'),
    ("command_line", "htpasswd -b .htpasswd viewer «Compass_417»"),
    ("command_line", "k3s agent --token «<%h48%>»"),
    ("command_line", "rabbitmqctl add_user worker «Burrow-Deep5»"),
    ("command_line", "cp -p config.bak2 config.ini"),
    ("command_line", "podman run -p 9443:443 caddy:2.8"),
    ("command_line", "psql -U crm -p 5433 -W reporting"),
    ("command_line", "ansible-playbook site.yml --vault-password-file .vault"),
    ("command_line", 'wget --password="$MIRROR_PASSWORD" https://files.test/a.tgz'),
    ("command_line", "cargo test -p token_store2"),
    ("command_line", "usage: sync [--token TOKEN] [--password PASSWORD]"),
    ("command_line", "gcloud secrets describe smtp-key-v3"),
    ("http_dump", "GET /api/items HTTP/2\nauthorization: Token «<%h40%>»"),
    ("http_dump", "Proxy-Authorization: Basic «<%base64:web:Parsnip-Row8%>»"),
    ("http_dump", "< set-cookie: _crm_session=«<%a44%>»; secure; SameSite=Lax"),
    ("http_dump", "cookie: tz=UTC; connect.sid=«s%3A<%a32%>.<%a27%>»"),
    (
        "http_dump",
        ("POST /token HTTP/1.1\n\ngrant_type=client_credentials&client_secret=«<%a28%>»&scope=read"),
    ),
    ("http_dump", "Location: https://blob.test/a.zip?sp=r&sv=2024-05-04&sig=«<%a43%>%3D»"),
    ("http_dump", "Ocp-Apim-Subscription-Key: «<%h32%>»"),
    ("http_dump", 'HTTP/1.1 200 OK\n\n{"login":"pia","temporaryPassword":"«Equinox!Sun7»"}'),
    ("http_dump", "CF-Ray: <%h16%>-AMS"),
    ("http_dump", 'HTTP/1.1 401 Unauthorized\n\n{"error":"token_expired"}'),
    ("http_dump", "Cookie: consent=accepted; currency=EUR"),
    ("http_dump", "Access-Control-Allow-Credentials: true"),
    ("http_dump", "Idempotency-Key: <%uuid%>"),
    ("http_dump", "Content-MD5: <%b22%>=="),
    ("http_dump", "Authorization: Bearer <access_token>"),
    ("log_or_prose", "FYI the VPN password is «Teapot!Horn9» until Friday."),
    ("log_or_prose", "\x1b[36madmin_token\x1b[0m=\x1b[32m«<%a24%>»\x1b[0m"),
    ("log_or_prose", "Password for the elastic user (reset with the CLI):\n  «<%a20%>»"),
    ("log_or_prose", "INFO Settings(host='mq', password='«surf4ever»', vhost='/')"),
    ("log_or_prose", "Customer says she changed the password to «Holiday#7305» yesterday."),
    ("log_or_prose", "Recovery code: «<%h5%>-<%h5%>»"),
    ("log_or_prose", "Credentials for the demo box: operator / «Steppe-Owl-6»"),
    ("log_or_prose", "Generated root password: «<%a24%>»"),
    ("log_or_prose", "ts=12:04:11 component=webhook signing_key=«<%h32%>» status=ok"),
    ("log_or_prose", "--- PASS: TestOAuth2Secret/sha256 (0.11s)"),
    ("log_or_prose", "Access denied for user 'crm' (using password: YES)"),
    ("log_or_prose", "The token is expired, so request another."),
    ("log_or_prose", "error: expected token: identifier"),
    ("log_or_prose", "ok 14 - rejects password shorter than 8"),
    ("log_or_prose", "\x1b[32m✓\x1b[0m PasswordResetV2Spec (41 ms)"),
    ("log_or_prose", "Secret rotation finished in 340ms, run <%d10%>"),
    ("log_or_prose", "api_key: [REDACTED]"),
    ("log_or_prose", "gpg: using RSA key <%h40%>"),
    ("other_language", "Kennwort: «Herbst2021?»"),
    ("other_language", "Utente: luca\nLa password è «Girasole#28»"),
    ("other_language", "MOT_DE_PASSE=«Croissant13»"),
    ("other_language", "账号:admin 口令:«Liu#5599qa»"),
    ("other_language", "비밀번호: «haneul0923»"),
    ("other_language", "hasło: «Wiosna_84»"),
    ("other_language", "Kullanıcı: ali, şifre: «Deniz2020»"),
    ("other_language", '{"usuario":"eva","clave":"«Tortuga!456»"}'),
    ("other_language", "Kennwort: erforderlich"),
    ("other_language", '{"password":"Mot de passe","submit":"Valider"}'),
    ("other_language", "La contraseña es demasiado corta."),
    ("other_language", "비밀번호: 8자 이상 입력하세요"),
    ("other_language", "Hasło wygasa po 90 dniach."),
    ("other_language", "Senha: campo obrigatório"),
    ("personal_identifier", "Overmaken naar «<%iban:NLRABO0#########: %>» graag."),
    ("personal_identifier", "<IBAN>«<%iban:CH00762############%>»</IBAN>"),
    ("personal_identifier", "Social Security Number: «647-23-8851»"),
    ("personal_identifier", '{"social_security_number":«273519406»}'),
    ("personal_identifier", '{"pan":«<%card:5273###########%>»,"currency":"USD"}'),
    ("personal_identifier", "Use Visa «<%card:4716###########:-%>» for the booking."),
    ("personal_identifier", "| Name | SSN |\n|---|---|\n| Applicant | «504-37-2268» |"),
    ("personal_identifier", "charge failed card=«<%card:6011###########%>»"),
    ("personal_identifier", "vendor,bank\nNordlicht,«<%iban:DE50010517##########%>»"),
    ("personal_identifier", '{"size_bytes":4398046511104}'),
    ("personal_identifier", "Tracking number 1Z84A2E90341765520"),
    ("personal_identifier", '{"brand":"visa","last4":"7730"}'),
    ("personal_identifier", "EAN 4006381333931"),
    ("personal_identifier", "Enter the SSN as nine digits and the IBAN without spaces."),
    ("personal_identifier", "Build 301-44-2027 finished"),
    ("space_separated", "machine pkg.test\n  login bot\n  password «Mirror?Key3»"),
    ("space_separated", "ENV SERVICE_TOKEN «<%a26%>»"),
    ("space_separated", "replicaof primary 6379\nmasterauth «r3plicaLink»"),
    ("space_separated", "authentication {\n  auth_type PASS\n  auth_pass «Vrrp8821»\n}"),
    ("space_separated", "setx API_KEY «<%h32%>»"),
    ("space_separated", "username netops privilege 15 secret 0 «Sw1tchCore»"),
    ("space_separated", "SetEnv DB_PASS «Apache-Env-4»"),
    ("space_separated", "PermitEmptyPasswords no"),
    ("space_separated", "ENV SECRETS_DIR /mnt/secrets"),
    ("space_separated", "PASS_MAX_DAYS 99999"),
    ("space_separated", "auth_basic_user_file /etc/nginx/.htpasswd;"),
    ("space_separated", "server_tokens off;"),
    ("connection_string", "mongodb+srv://crm:«Leafy_582»@cluster0/crm"),
    ("connection_string", "ledger:«Unix5ock»@unix(/run/mysqld.sock)/ledger"),
    ("connection_string", "Driver={ODBC};UID=erp;PWD=«Tough!Odbc2»;"),
    ("connection_string", "amqps://worker:«<%a18%>»@mq:5671/jobs"),
    ("connection_string", "jdbc:oracle:thin:erp/«Fusion21x»@erpdb:1521:ERP"),
    ("connection_string", "jdbc:mariadb://db/crm?user=crm&password=«rainyday8»&ssl=true"),
    ("connection_string", "cache01:6380,password=«<%b43%>=»,ssl=True"),
    ("connection_string", "amqp://worker:{{ mq_password }}@mq/jobs"),
    ("connection_string", "jdbc:h2:mem:test;DB_CLOSE_DELAY=-1"),
    ("connection_string", "mongodb://mongo1:27017/crm?authSource=admin"),
    ("connection_string", 'fmt.Sprintf("%s:%s@tcp(%s)/ledger", user, password, host)'),
]

CASES: list[tuple[str, str, list[str]]] = [build_case(kind, text) for kind, text in TEMPLATES]
