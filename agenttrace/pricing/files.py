"""Reads and writes the price list and the tokenizer vocabulary in the data directory, without network access."""

import base64
import hashlib
import logging
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
lazy import tempfile

lazy import genai_prices
lazy from tiktoken import Encoding

from agenttrace.domain.tokens import TokenCounter
from agenttrace.pricing.pricer import Pricer
from agenttrace.settings.prices import PriceSettings
from agenttrace.utils import jsonio
from agenttrace.utils.files import write_atomically
from agenttrace.utils.logs import STDERR_HANDLER, redirect_logs
lazy from agenttrace.pricing.price_list import PriceList

logger = logging.getLogger(__name__)

VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_VOCABULARY_FILE = "o200k_base.tiktoken"

# The pre-tokenization pattern of o200k_base. tiktoken exposes it only through a loader that downloads the vocabulary.
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPLIT_PATTERN = (
    rf"{_PREFIX}{_UPPER}*{_LOWER}+{_SUFFIX}|{_PREFIX}{_UPPER}+{_LOWER}*{_SUFFIX}|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def load_pricer(data_directory: Path, settings: PriceSettings) -> Pricer:
    """Return a pricer that reads the price list on first use."""
    return Pricer(settings, lambda: _read_price_list(data_directory))


def load_token_counter(data_directory: Path) -> TokenCounter:
    """Return a token counter that reads the vocabulary on first use."""
    return TokenCounter(lambda: _read_vocabulary(data_directory))


def save_prices(data_directory: Path, feed: bytes) -> PriceList:
    """Save and return a downloaded price list. If `feed` is invalid, raise ValueError and keep the current list."""
    try:
        parsed_feed = jsonio.loads(feed)
    except ValueError:
        raise ValueError("it is not JSON") from None
    price_list = PriceList.parse(parsed_feed, "just fetched")
    write_atomically(_get_price_list_path(data_directory), feed)
    return price_list


def save_vocabulary(data_directory: Path, vocabulary: bytes) -> None:
    """Save a downloaded vocabulary, or raise ValueError if its checksum is wrong."""
    if not _is_valid_vocabulary(vocabulary):
        raise ValueError("its checksum does not match o200k_base")
    write_atomically(data_directory / _VOCABULARY_FILE, vocabulary)


def _get_price_list_path(data_directory: Path) -> Path:
    # The name includes the library version, so that an old download does not shadow the list in a newer library.
    return data_directory / f"prices-{genai_prices.__version__}.json"


def _read_price_list(data_directory: Path) -> PriceList:
    """Return the downloaded price list, or the bundled one if that is missing or invalid."""
    path = _get_price_list_path(data_directory)
    try:
        fetched_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return PriceList.parse(jsonio.loads(path.read_bytes()), f"the list fetched on {fetched_at:%Y-%m-%d}")
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        with redirect_logs(STDERR_HANDLER):  # This may run on the recorder thread, whose logs may be redirected.
            message = "Using the built-in prices: cannot read %s (%s). Run `agenttrace prices update`."
            logger.warning(message, path, error)
    return PriceList.load_bundled()


def _read_vocabulary(data_directory: Path) -> Encoding | None:
    """Return the encoding from the data directory or tiktoken's cache, or None if neither has a valid copy."""
    for path in (data_directory / _VOCABULARY_FILE, _get_tiktoken_cache_path()):
        with suppress(OSError):
            if _is_valid_vocabulary(vocabulary := path.read_bytes()):
                entries = map(bytes.split, vocabulary.splitlines())
                ranks = {base64.b64decode(token): int(rank) for token, rank in entries}
                return Encoding("o200k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
    return None


def _get_tiktoken_cache_path() -> Path:
    configured = os.environ.get("TIKTOKEN_CACHE_DIR") or os.environ.get("DATA_GYM_CACHE_DIR")
    cache_directory = Path(configured) if configured else Path(tempfile.gettempdir(), "data-gym-cache")
    return cache_directory / hashlib.sha1(VOCABULARY_URL.encode(), usedforsecurity=False).hexdigest()


def _is_valid_vocabulary(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == VOCABULARY_SHA256
