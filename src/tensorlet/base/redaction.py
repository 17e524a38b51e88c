"""Takes the secrets out of the URLs in a text that is to be shown or stored."""

from __future__ import annotations

import re

_LOGIN = r"""(?xi) (?<=://) (?:
    [^/\s:?@[]* : (?!:) (?: [^/\s?]* | (?!\d*[/?]) (?:(?!://)\S)* )  # a user and a password, but no host and port
    | (?: (?<=http://) | (?<=https://) ) [^/\s?]+                    # a token in the user's place
) (?=@)"""
_QUERY = r"""(?xi) (
    https?:// (?:(?!://)[^?\n])* \?                                  # On the web any parameter may be the secret.
    | :// (?:(?!://)[^?\n])* \? (?=\S{0,2000}(?:sig|signature|token|key)=)  # Elsewhere this is mostly part of a name.
) (?!\.\.\.) (
    (?: (?:(?!://).)* & (?=[\w.-]+=) )?                              # A value may hold spaces.
    \S* [^\s.,;:)'">\]]                                              # Punctuation may follow the URL.
)"""


class RedactedError(Exception):
    def __init__(self, *arguments: object) -> None:
        super().__init__(*(redacted(part) if isinstance(part, str) else part for part in arguments))


def redacted(text: str) -> str:
    """`https://me:word@host/a?signature=1` becomes `https://...@host/a?...`."""
    return re.sub(_QUERY, r"\1...", re.sub(_LOGIN, "...", text)) if "://" in text else text


def distinct(path: str) -> str:
    """Like `redacted`, with a short digest of the query, which may be all that tells two files apart."""
    from hashlib import sha256

    def digested(match: re.Match[str]) -> str:
        return f"{match[1]}...{sha256(match[2].encode(errors='backslashreplace')).hexdigest()[:12]}"

    return re.sub(_QUERY, digested, re.sub(_LOGIN, "...", path))
