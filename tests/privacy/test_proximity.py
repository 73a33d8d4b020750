"""Secrets in syntaxes that have no rule of their own, and the look-alikes that are as near to a secret's name."""

import pytest

from tests.privacy.test_layouts import assert_delimited_values_masked
from tests.privacy.test_rules import HEX_TOKEN, mask_at_each_depth

KEY = "q7Xk2LmP9vRt4WzB8nYc3HdF"
OTHER_KEY = "Zp4Nw8Kd2Qx6Vb1Mt9Gs5JrC"

# « and » delimit each secret.
SECRETS = [
    f"ADMIN_TOKENS=«{KEY}»;«{OTHER_KEY}»",
    f"Your new API key:\n\n    «{KEY}»\n\nIt will not be shown again.",
    f"Generated a token for ci-bot.\nCopy it now:\n«{KEY}»",
    "Enter password:\n«Tiger7lily!»\nWelcome",
    '(def db-password "«marlin2020»")',
    '(setq smtp-password "«Tiger7lily»")',
    'password <- "«marlin2020»"',
    'let password = String::from("«Tiger7lily!»");',
    'secret: Some("«Tiger7lily!»".into()),',
    'var apiSecret = []byte("«marlin2020x»")',
    'NSString *password = @"«marlin2020»";',
    "my $password = q{«Tiger7lily!»};",
    'password = """«Tiger7lily!»"""',
    'Dim password As String = "«Tiger7lily!»"',
    '<setting name="DbPassword" serializeAs="String">\n  <value>«marlin2020»</value>\n</setting>',
    '<dt>Password</dt>\n<dd class="mono"><kbd>«Tiger7lily!»</kbd></dd>',
    f"client_secret:\n  description: OAuth client\n  content: «{KEY}»",
    f'{{"label": "Signing secret", "shown": "«{KEY}»", "version": "{OTHER_KEY}"}}',
    '{"question": "Wi-Fi password", "response": "«Tiger7lily!»"}',
    "Sign in with ann and «Tiger7lily!»",
    "ftp.connect('files.example.org', 'ann', '«Tiger#7lily»')",
    "A temporary password is generated for root@localhost: «q7;Hdasfnd3Ow»",
    '{"passwords": {"guest": "«visit0r24»", "policy": "strict2"}}',
    "passwords:\n  ann: «marlin2020»\n  bob: «visit0r24»\n  file: users2.db",
    "SMTPPASS=«sunflower9»",
    f"WEBHOOK_HMAC=«{HEX_TOKEN}»",
    f"PHPSESSID: «{HEX_TOKEN}»",
    f"Authorization: SSWS «{KEY}»",
    "[sudo] password for ann: «sunflower9»",
    "DBI->connect($dsn, 'ann', '«sunflower9»');",
    'bcrypt.hash("«Sunfl0wer!»", 10)',
    "&quot;password&quot;:&quot;«sunflower9»&quot;",
    "next=login%3Fpassword%3D«sunflower9»%26user",
    "router pw «Tiger7lily»",
    "รหัสผ่าน: «Bangkok2020»",
    "كلمة المرور: «Cairo2020x»",
    "पासवर्ड: «Delhi2020x»",
    "Lozinka: «Zagreb2020»",
    f"Clé API : «{KEY}»",
    f"the webhook secret should be «{HEX_TOKEN}» from now on",
    f"service,key\nmaps,«{KEY}»\nmail,«{OTHER_KEY}»",
    '"ann" "«Tiger7lily!»"\n"bob" "«md5a3556571e93b0d20722ba62be61e8c2d»"',
    "Set-Cookie: ASPSESSIONIDQQ=«KLMNBHJKAOPLKDJFHGNMCBVA»; path=/",
    "pay to «de89 3704 0044 0532 0130 00» or «gb82west12345698765432»",
]
LOOK_ALIKES = [
    f"password: null\nclient_id: {KEY}",
    f"Rotated the secret.\nRequest id:\n{KEY}",
    f"Fix password reset\n\n{HEX_TOKEN}",
    f'{{"name": "API_KEY", "versionId": "{KEY}", "updatedBy": "Deploy-Bot-2"}}',
    f"# public key: {KEY}",
    "import {\n  password,\n  base64Encode,\n  Argon2Hasher,\n} from './util'",
    "Login button: Button-Primary-2",
    f"login succeeded, correlation {KEY}",
    "Password changed\nDec-2024",
    "'sk_sk': 'sk_SK.ISO8859-2',",
    'ZONE_PAT = "(?:%25|%)[a-f0-9]+"',
    "Login failed for Build-Agent-07",
    "Login works on Ubuntu-22.04 and Chrome/120.0",
    "password = hashlib.sha256(raw).hexdigest()",
    "const RESET_PASSWORD = 'auth/RESET_PASSWORD';",
    "gcloud secrets versions access 7 --secret=shop-api-key",
    "id,key,summary\n1,SHOP-1234,Fix login",
]


@pytest.mark.parametrize("case", SECRETS, ids=lambda case: ascii(case[:30]))
def test_rules_mask_secret_near_name(case):
    assert_delimited_values_masked(case)


@pytest.mark.parametrize("text", LOOK_ALIKES, ids=lambda text: text[:30])
def test_rules_preserve_look_alike_near_name(text):
    assert mask_at_each_depth(text) == {text}
