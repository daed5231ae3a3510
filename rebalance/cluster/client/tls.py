"""The TLS settings of every connection, which make OpenSSL verify a server as Go does.

Python's own defaults change with its version. docs/connecting.md lists where the two differ.
"""

import re
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rebalance.cluster.client.chains import check_chain

# Level 1 allows RSA keys of 1,024 bits, as Go does. `check_chain` refuses what else it lets in.
_CIPHERS = "@SECLEVEL=1:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!AESCCM"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")
_SIGNATURE_FAILURE = 7  # OpenSSL's X509_V_ERR_CERT_SIGNATURE_FAILURE


@dataclass(frozen=True)
class Tls:
    """Whom to trust, and as whom to appear. Without `ca_file`, the system's authorities count."""

    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    server_name: str | None = None  # it replaces the name of the host that is dialled
    insecure: bool = False


# While an authority is rotated, a file may have two of one name that no key identifier tells
# apart. Go tries both, and OpenSSL only the first. So after a signature has failed, the next
# attempt on that server reads the file from its other end.
_reads_backwards: dict[tuple[Tls, str | None], bool] = {}


class ClientContext(ssl.SSLContext):
    """Gives each connection a context of its own, so that rotated files are read again."""

    _tls: Tls

    def __new__(cls, tls: Tls) -> Self:
        self = super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)
        self._tls = tls
        return self

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        context = self._for(options["server_hostname"])
        options["server_hostname"] = context.server_name
        return context.wrap_socket(*args, **options)

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        context = self._for(options["server_hostname"])
        options["server_hostname"] = context.server_name
        return context.wrap_bio(*args, **options)

    def _for(self, host: str) -> "_OneConnection":
        context = _OneConnection(ssl.PROTOCOL_TLS_CLIENT)
        context.configure(self._tls, self._tls.server_name or host)
        return context


class _Handshake:
    """Adds Go's checks to a handshake, before anything is sent."""

    def do_handshake(self: Any, *args: Any) -> None:
        try:
            super().do_handshake(*args)  # type: ignore[misc]
        except ssl.SSLCertVerificationError as error:
            if error.verify_code == _SIGNATURE_FAILURE:
                self.context.reverse_next_attempt()
            raise
        if self.context.verify_mode == ssl.CERT_REQUIRED:
            check_chain(self._sslobj.get_verified_chain())  # it is public only from Python 3.13


class _Socket(_Handshake, ssl.SSLSocket):
    pass


class _Tunnelled(_Handshake, ssl.SSLObject):
    pass


class _OneConnection(ssl.SSLContext):
    sslsocket_class = _Socket
    sslobject_class = _Tunnelled

    def configure(self, tls: Tls, server_name: str) -> None:
        self._tls, self.server_name = tls, server_name
        self._is_backwards = _reads_backwards.get((tls, server_name), False)
        self.minimum_version = ssl.TLSVersion.TLSv1_2
        self.set_ciphers(_CIPHERS)
        self.set_alpn_protocols(["http/1.1"])
        self.post_handshake_auth = True
        self.hostname_checks_common_name = False
        # Any certificate that is trusted ends a chain, even an intermediate or the server's own.
        self.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if tls.insecure:
            self.check_hostname, self.verify_mode = False, ssl.CERT_NONE
        elif tls.ca_file:
            self._trust(tls.ca_file)
        else:
            self.load_default_certs()
        if tls.certificate_file:
            # With no password at all, OpenSSL would ask the terminal for an encrypted key's.
            self.load_cert_chain(tls.certificate_file, tls.key_file, password="")

    def reverse_next_attempt(self) -> None:
        _reads_backwards[self._tls, self.server_name] = not self._is_backwards

    def _trust(self, ca_file: str) -> None:
        """Like Go, it passes over whatever in the file is not a certificate."""
        blocks = _CERTIFICATE.findall(Path(ca_file).read_bytes().decode("ascii", "replace"))
        for block in reversed(blocks) if self._is_backwards else blocks:
            with suppress(ssl.SSLError):
                self.load_verify_locations(cadata=block)
        if not self.cert_store_stats()["x509"]:
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, f"{ca_file} has no certificate in PEM format")
