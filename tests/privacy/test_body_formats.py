"""Masking of forms, multipart bodies, binary data and plain text."""

from urllib.parse import parse_qs, urlencode

import pytest

from tests.support.masking import MASKER, build_known_secrets, build_random_string, mask_and_verify


def test_mask_body_scans_decoded_form_values():
    form = urlencode({"grant": "a b", "client_secret": "s3/cr3t&é", "note": "write to ann@example.org"}).encode()
    masked = mask_and_verify(MASKER.mask_body, form)
    assert set(masked.values.values()) == {"s3/cr3t&é", "ann@example.org"}
    assert parse_qs(masked.data.decode())["note"] == [MASKER.mask_text("write to ann@example.org")]


def test_mask_body_masks_multipart_text_and_preserves_binary_file():
    audio = b"RIFF\x00\x01\xff bob@example.org \xfe"
    parts = [(b"prompt", b"for ann@example.org"), (b"password", b"swordfish"), (b"file", audio)]
    body = b"".join(b'--b0\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n' % part for part in parts)
    masked = mask_and_verify(MASKER.mask_body, body + b"--b0--\r\n")
    assert set(masked.values.values()) == {"ann@example.org", "swordfish"}
    assert audio in masked.data


def test_mask_body_masks_only_credentials_in_binary_data():
    credential = build_random_string(24)
    image = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR ann@example.org " + credential.encode()
    masked = mask_and_verify(MASKER.mask_body, image, build_known_secrets(credential))
    assert b"ann@example.org" in masked.data
    assert credential.encode() not in masked.data


@pytest.mark.parametrize("text", ["<p>ann@example.org</p>", "\x00ann@example.org", "é ann@example.org"])
def test_mask_body_masks_plain_text_in_eight_bit_encoding(text):
    assert b"ann@" not in mask_and_verify(MASKER.mask_body, text.encode("latin-1")).data
