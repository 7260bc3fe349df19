"""Logins that change while a process runs, such as IAM tokens and rotating passwords.

They come from a redis-py credential provider. It is named by an import path, so that a worker
can load it without the app. No message here repeats what a provider returns or raises.
"""

import pkgutil
import re
from typing import Any

from qworker.errors import ConfigError


def checked_path(path: object) -> str:
    if not (isinstance(path, str) and re.fullmatch(r"\s*\w+(\.\w+)*:\w+(\.\w+)*\s*", path)):
        # Not quoted, since it may be a password that was put in the wrong place.
        raise ConfigError(
            "credentials (or QWORKER_CREDENTIALS) must be the import path of a redis-py "
            "CredentialProvider, as a string like 'shop.redis_login:provider'"
        )
    return path.strip()


class NamedProvider:
    """Stands in for the provider at `path`, which is imported when the first login needs it."""

    def __init__(self, path: str) -> None:
        self.path = checked_path(path)
        self._provider: Any = None

    def get_credentials(self) -> Any:
        self._provider = self._provider or self._load()
        try:
            login = self._provider.get_credentials()
        except Exception as error:
            # The service behind it may be back at the next try.
            raise ProviderFailed(f"{self.path} raised {type(error).__name__}") from None
        is_sequence = isinstance(login, tuple | list) and len(login) in (1, 2)
        if not (is_sequence and all(isinstance(part, str | bytes) for part in login)):
            raise ConfigError(
                f"the credential provider {self.path} must return (password,) or "
                "(username, password), as strings"
            )
        return login

    def _load(self) -> object:
        from redis import CredentialProvider

        try:
            found = pkgutil.resolve_name(self.path)
            provider = found() if isinstance(found, type) else found
        except (Exception, SystemExit) as error:
            is_harmless = isinstance(error, ImportError | AttributeError | NameError)
            reason = f"{type(error).__name__}{f': {error}' if is_harmless else ''}"
            raise ConfigError(
                f"the credential provider {self.path} cannot be loaded ({reason}); check the "
                "path, and that its module imports from the project's folder"
            ) from None
        if not isinstance(provider, CredentialProvider):
            raise ConfigError(
                f"{self.path} is a {type(provider).__name__}, not a redis-py CredentialProvider; "
                "subclass redis.CredentialProvider, and define get_credentials"
            )
        return provider


class ProviderFailed(ConnectionError):
    """The provider gave no login this time."""
