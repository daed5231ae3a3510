"""Refuses the chains of certificates that OpenSSL has verified and that Go would still refuse.

The standard library shows neither a certificate's algorithms nor its basic constraints, so their
identifiers are looked for in its bytes. Only a trusted authority can have chosen those bytes.
"""

import ssl
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

# Each is an object identifier in DER, which is written here in hexadecimal.
_BASIC_CONSTRAINTS = ("0603551d13",)
_ED25519 = "06032b6570"
_KEYS = (
    "06092a864886f70d010101",  # RSA
    "06082a8648ce3d030107",  # P-256
    *("06052b81040021", "06052b81040022", "06052b81040023"),  # P-224, P-384 and P-521
    _ED25519,
)
_SIGNATURES = (
    *(f"06092a864886f70d0101{last}" for last in ("0a", "0b", "0c", "0d")),  # RSA: PSS, SHA-2
    *(f"06082a8648ce3d0403{last}" for last in ("02", "03", "04")),  # ECDSA with SHA-256 to -512
    _ED25519,
)


class Certificate(Protocol):
    """A member of the chain that `_ssl` gives."""

    def public_bytes(self) -> str: ...

    def get_info(self) -> Mapping[str, Any]: ...


def check_chain(chain: Sequence[Certificate]) -> None:
    """The chain runs from the server's certificate to the trusted one, whose signature is moot."""
    *signed, trusted = chain
    # OpenSSL takes a trusted certificate for an authority by its key usage alone.
    if signed and trusted.get_info()["version"] == 3 and not _has(trusted, _BASIC_CONSTRAINTS):
        cause = "the issuer has no basic constraints, so it is not an authority"
    elif not all(_has(each, _KEYS) for each in chain):
        cause = "a key is not RSA, Ed25519 or on a NIST curve of at least 224 bits"
    elif not all(_has(each, _SIGNATURES) for each in signed):
        cause = "a signature uses neither Ed25519 nor SHA-256, SHA-384 or SHA-512"
    else:
        return
    raise ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, f"certificate verify failed: {cause}")


def _has(certificate: Certificate, identifiers: Sequence[str]) -> bool:
    der = ssl.PEM_cert_to_DER_cert(certificate.public_bytes())
    return any(bytes.fromhex(each) in der for each in identifiers)
