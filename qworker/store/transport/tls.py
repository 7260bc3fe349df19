"""redis-py's TLS connection, with the three changes that qworker's users need.

It passes private authorities, trusts only the authorities that the URL names, and
accepts the URL's host name from a server that was reached by its address.
"""

import socket
import ssl
from typing import Any

import redis

from qworker.errors import ConfigError

# OpenSSL's codes for a certificate that is made out to another host name or IP address.
_NAME_MISMATCHES = (62, 64)


class TlsConnection(redis.SSLConnection):
    def __init__(self, url_hosts: list[str], **settings: Any) -> None:
        # Python turns the strict checks on, and most private authorities fail them.
        if ssl.VERIFY_X509_STRICT not in settings.get("ssl_include_verify_flags", ()):
            waived = settings.get("ssl_exclude_verify_flags", ())
            settings["ssl_exclude_verify_flags"] = [*waived, ssl.VERIFY_X509_STRICT]
        # With an empty passphrase, OpenSSL does not prompt for one.
        super().__init__(**{"ssl_password": "", **settings})
        # A Cluster or a Sentinel names the primary by an address that its certificate may lack.
        self._names = [self.host] if self.host in url_hosts else [*url_hosts, self.host]

    def _connect(self) -> Any:
        while True:
            try:
                return super()._connect()  # type: ignore[no-untyped-call]
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _NAME_MISMATCHES or len(self._names) == 1:
                    raise
                del self._names[0]

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> Any:
        # redis-py checks the certificate against `host`.
        address, self.host = self.host, self._names[0]
        try:
            return super()._wrap_socket_with_ssl(sock)  # type: ignore[no-untyped-call]
        finally:
            self.host = address

    def _build_ssl_context(self) -> ssl.SSLContext:
        authorities = {"cafile": self.ca_certs, "capath": self.ca_path, "cadata": self.ca_data}
        files = "ssl_ca_certs" if self.ca_certs else "ssl_ca_path or ssl_ca_data"
        try:
            named = ssl.create_default_context(**authorities) if any(authorities.values()) else None
            files = "ssl_certfile, ssl_keyfile or another ssl_ option"
            usual: ssl.SSLContext = super()._build_ssl_context()  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError) as error:
            raise ConfigError(
                f"the Redis URL's {files} is unusable ({error}); a file must be readable and in "
                "PEM form, and a key's passphrase goes in ssl_password"
            ) from None
        if not named:
            return usual
        # redis-py would trust the system's authorities too, beside those that the URL names.
        for setting in ("check_hostname", "verify_mode", "verify_flags", "minimum_version"):
            setattr(named, setting, getattr(usual, setting))
        if self.certfile:
            named.load_cert_chain(self.certfile, self.keyfile, self.certificate_password)
        if self.ssl_ciphers:
            named.set_ciphers(self.ssl_ciphers)
        return named
