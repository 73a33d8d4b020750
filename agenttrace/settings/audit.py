"""Settings for the audit log."""

from typing import Annotated

from msgspec import Meta

from agenttrace.settings.base import SettingsSection

_SEND_WORDS = ("send", "sendmail", "resend", "reply", "forward", "post", "publish")
_UPDATE_WORDS = ("update", "upsert", "modify", "cancel", "revoke")
_DELETE_WORDS = ("delete", "remove", "drop", "destroy", "purge")
_PAYMENT_WORDS = ("pay", "payment", "payout", "refund", "charge", "transfer", "purchase", "withdraw")


class AuditSettings(SettingsSection, frozen=True):
    tools: Annotated[
        tuple[str, ...],
        Meta(
            description="Tools whose calls are written to the audit log. A word, such as `send`, matches a word in "
            "the tool's name. A pattern with `*` or `?` must match the entire name. An empty list logs no tools."
        ),
    ] = (*_SEND_WORDS, *_UPDATE_WORDS, *_DELETE_WORDS, *_PAYMENT_WORDS)
    ignore: Annotated[
        tuple[str, ...], Meta(description="Names or patterns of tools that are not logged, even if they match `tools`.")
    ] = ("update_plan", "update_todo*")
