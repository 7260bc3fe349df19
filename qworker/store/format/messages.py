"""Tells which failures have the same message, but for the ids and numbers in it."""

import hashlib
import re

from qworker.status import Failure

MASK = "#"
DIGEST_LENGTH = 12

# With the dots, dashes and colons inside an address, a time or a UUID.
_WORD = re.compile(r"\w+(?:[-.:@+]\w+)*", re.ASCII)
_PARTICULAR = re.compile(r"[0-9@]")


def masked_message(failure: Failure) -> str:
    """Its error, with a mask for each word that has a digit or is a mail address."""
    # The type stays whole, also one such as S3Error.
    kind = failure.error_type if failure.error.startswith(failure.error_type) else ""
    rest = failure.error.removeprefix(kind)
    return kind + _WORD.sub(lambda word: MASK if _PARTICULAR.search(word[0]) else word[0], rest)


def message_digest(failure: Failure) -> str:
    text = f"{failure.job} {failure.error_type} {masked_message(failure)}"
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()[:DIGEST_LENGTH]
