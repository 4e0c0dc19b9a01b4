"""Taking apart URLs that may hold a password, and keeping them out of all that is shown or stored."""

from __future__ import annotations

import hashlib
import re
from urllib.parse import unquote_to_bytes

# A host's name or address, and optionally a port. An IPv6 address stands in brackets.
HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
ENCODE_PASSWORD = (
    "Percent-encode its user name and password: write %23 for #, %2F for /, %3F for ?, %3D for = and %40 "
    "for the at sign."
)


def split_login(url: str) -> tuple[str, str]:
    """Return a URL without its login, and that login, as "user:password" or empty.

    A URL that can be read in two ways is refused, since one of them would send the password elsewhere.
    """
    scheme, _, rest = url.partition("://")
    authority = re.split(r"[/?#]", rest)[0]
    login, _, host = authority.rpartition("@")
    may_hold_password = ":" in rest.rpartition("@")[0] or bool(login)
    has_later_login = "@" in rest[len(authority) :] and may_hold_password
    is_host_clear = HOST.fullmatch(host) or re.fullmatch(r"(:\d+)?", host)
    if "#" in rest or has_later_login or not is_host_clear:
        raise ValueError(f"Expected a URL that can be read in one way only. {ENCODE_PASSWORD}")
    return f"{scheme}://{host}{rest[len(authority) :]}", login


def user_and_password(login: str) -> tuple[bytes, bytes]:
    """Split a login from `split_login` at its first colon, and undo the percent-encoding."""
    user, _, password = login.partition(":")
    return unquote_to_bytes(user), unquote_to_bytes(password)


def without_urls(text: str) -> str:
    """Cut each line of a text at the first word that may be a URL or hold a password."""
    return re.sub(r"\S*(://|@).*", "(a URL, left out)", text)


def host_of(url: str) -> str:
    """Return a URL's host, or "" if it has none. An IPv6 address keeps its brackets."""
    after_login = split_login(url)[0].partition("://")[2]
    match = HOST.match(after_login)
    return match[1] if match else ""


def short_hash(text: str, length: int) -> str:
    """Return `length` hexadecimal digits that tell one URL from another without showing it.

    Histories hold these hashes, as parts of the names of feeds and of alert targets, so they must not change.
    """
    return hashlib.sha256(text.encode()).hexdigest()[:length]
