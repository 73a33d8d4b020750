"""The rules that recognize secrets and personal data in text."""
