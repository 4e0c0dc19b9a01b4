"""Saying why an HTTP request failed, in words that hold no URL."""

from __future__ import annotations

import ssl
from collections.abc import Iterator


def is_certificate_error(error: BaseException) -> bool:
    """Return whether a request failed because the server's certificate was refused."""
    return any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error))


def http_reason(error: BaseException) -> str:
    """Say why a request failed, without the error's own message, which quotes the URL."""
    for cause in _causes(error):
        if isinstance(cause, TimeoutError):
            return "It does not answer"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"Its certificate was refused ({cause.verify_message.rstrip('.')})"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
    return f"The answer broke off ({type(error).__name__})"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, then the error that led to it, and so on."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
