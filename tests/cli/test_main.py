from click.testing import CliRunner

from agenttrace.cli import main
from tests.support.harness import RecorderHarness


def test_main_suggests_command_when_name_is_mistyped():
    assert "Did you mean 'show'?" in CliRunner().invoke(main, ["shw"]).stderr


def test_main_prints_utf8_when_locale_has_other_encoding(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("退款").add_reply("好")
    result = CliRunner(charset="cp1252").invoke(main, ["show", "--data", str(tmp_path)])
    assert result.exit_code == 0
    assert "└─ 1 gpt-4o-mini answers: 好" in result.stdout_bytes.decode()
