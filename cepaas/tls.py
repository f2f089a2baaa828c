"""The server's TLS contexts. One certificate serves HTTP, MQTT and MQTT over WebSocket."""

import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from cryptography import x509

from cepaas.settings import Settings, SetupError

_FILE_BYTES_MAX = 1024 * 1024


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """A new context that asks clients for no certificate, or None without TLS. Raises SetupError."""
    if settings.tls is None:
        return None
    key_file = settings.tls_key or settings.tls
    certificate(settings.tls)
    if b"PRIVATE KEY-----" not in _read(key_file):
        advice = "--tls-key takes a PEM file" if settings.tls_key else "append it, or name its file with --tls-key"
        raise SetupError(f"{key_file} holds no private key: {advice}")

    def refuse_to_ask() -> NoReturn:  # OpenSSL would wait at the terminal
        raise SetupError(f"the key in {key_file} has a passphrase: remove it with `openssl pkey`")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        context.load_cert_chain(settings.tls, key_file, refuse_to_ask)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise SetupError(
                f"the key in {key_file} does not belong to the first certificate in {settings.tls}: "
                "give the matching key, and put the server's own certificate before its chain"
            ) from None
        reason = (error.reason or "the key is damaged").replace("_", " ").lower()
        raise SetupError(f"cannot use {settings.tls} with the key in {key_file}: {reason}") from None
    return context


def certificate(path: Path) -> x509.Certificate:
    """The first certificate in a file, which is the server's own."""
    try:
        return x509.load_pem_x509_certificates(_read(path))[0]
    except ValueError:
        raise SetupError(f"{path} holds no readable certificate: --tls takes a PEM file") from None


def check_dates(path: Path) -> None:
    """For the start only: a running server that builds a new context must not fail for a date."""
    own, now = certificate(path), datetime.now(UTC)
    if own.not_valid_after_utc < now:
        raise SetupError(f"the certificate in {path} expired on {own.not_valid_after_utc:%Y-%m-%d %H:%M} UTC: renew it")
    if own.not_valid_before_utc > now:
        raise SetupError(
            f"the certificate in {path} is not valid before {own.not_valid_before_utc:%Y-%m-%d %H:%M} UTC: "
            "check this machine's clock"
        )


def names(path: Path) -> list[str]:
    """The host names and addresses that the certificate is for."""
    try:
        listed = certificate(path).extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return [*listed.get_values_for_type(x509.DNSName), *map(str, listed.get_values_for_type(x509.IPAddress))]


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_FILE_BYTES_MAX)
    except OSError as error:
        raise SetupError(f"cannot read {path} for TLS: {error.strerror}") from None
