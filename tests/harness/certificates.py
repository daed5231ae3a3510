"""Makes certificates, including faulty and unusual ones that trustme will not."""

import functools
import ipaddress
import itertools
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
_SHA256_WITH_RSA = bytes.fromhex("2a864886f70d01010b")
_SHA1_WITH_RSA = bytes.fromhex("2a864886f70d010105")
_numbers = itertools.count(1)


class Issued(NamedTuple):
    certificate: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self):
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self.key.private_bytes(serialization.Encoding.PEM, *plain)


@functools.cache
def rsa_key(bits, _which=0):
    return rsa.generate_private_key(65537, bits)


def authority(issuer=None, **changes):
    usual = {"is_ca": True, "usages": ["key_cert_sign"], "names": (), "purposes": ()}
    return issue(issuer, **usual | changes)


def issue(
    issuer=None,
    *,
    common_name=None,
    key=None,
    names=("127.0.0.1",),
    is_ca=False,  # None leaves the basic constraints out
    path_length=None,
    critical=True,
    usages=("digital_signature",),
    purposes=(x509.ExtendedKeyUsageOID.SERVER_AUTH,),
    identifiers=True,
    days=(-1, 1),
    digest=hashes.SHA256,
    extension=None,
):
    """By default it is a server's certificate. With no issuer, it signs itself."""
    key, number = key or ec.generate_private_key(ec.SECP256R1()), next(_numbers)
    subject = x509.Name.from_rfc4514_string(f"CN={common_name or f'number {number}'}")
    signer = issuer.key if issuer else key
    builder = x509.CertificateBuilder().subject_name(subject).public_key(key.public_key())
    builder = builder.issuer_name(issuer.certificate.subject if issuer else subject)
    builder = builder.serial_number(number)
    start, end = (datetime.now(UTC) + timedelta(days=each) for each in days)
    builder = builder.not_valid_before(start).not_valid_after(end)
    for value, is_critical in [
        (is_ca is not None and x509.BasicConstraints(is_ca, path_length), critical),
        (usages and x509.KeyUsage(**{each: each in usages for each in _USAGES}), True),
        (purposes and x509.ExtendedKeyUsage(purposes), False),
        (names and x509.SubjectAlternativeName(map(_name, names)), False),
        (identifiers and x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (identifiers and _key_identifier(signer), False),
        (extension, True),
    ]:
        if value:
            builder = builder.add_extension(value, is_critical)
    if digest is hashes.SHA1:
        return Issued(_with_sha1(builder.sign(signer, hashes.SHA256()), signer), key)
    return Issued(builder.sign(signer, digest and digest()), key)


def _key_identifier(key):
    return x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())


def _name(text):
    return x509.IPAddress(ipaddress.ip_address(text)) if text[0].isdigit() else x509.DNSName(text)


def _with_sha1(certificate, signer):
    """cryptography will not sign a certificate with SHA-1, so an RSA signature is replaced."""
    signed = certificate.tbs_certificate_bytes.replace(_SHA256_WITH_RSA, _SHA1_WITH_RSA)
    signature = signer.sign(signed, padding.PKCS1v15(), hashes.SHA1())
    der = certificate.public_bytes(serialization.Encoding.DER)
    der = der.replace(_SHA256_WITH_RSA, _SHA1_WITH_RSA).replace(certificate.signature, signature)
    return x509.load_der_x509_certificate(der)
