"""Creates the data directory."""

from pathlib import Path

from agenttrace.storage.backends.base import StoreUnavailableError


def create_data_directory(directory: Path, option_name: str = "--data") -> None:
    """Create `directory`, private and ignored by git. An error message suggests `option_name` as the remedy."""
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        # A non-empty directory may contain the user's own files, which must not be hidden from git.
        if not any(directory.iterdir()):
            directory.chmod(0o700)
            (directory / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreUnavailableError(
            f"Cannot use {directory} as the data directory: {error.strerror}. Choose another with {option_name}."
        ) from None
