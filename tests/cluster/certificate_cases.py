"""Certificates that Go accepts and that it refuses."""

from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.harness.certificates import authority, issue, rsa_key

PURPOSE = x509.ExtendedKeyUsageOID
PAST, FUTURE = (-2, -1), (1, 2)
BROKEN = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


class Case(NamedTuple):
    chain: list  # what the server sends, with its own certificate first
    trusted: bytes = b""
    settings: dict = {}  # more keys of the kubeconfig's cluster


def signed(root=None, settings=None, **leaf):
    """The root is trusted, and has signed the server's certificate."""
    root = authority(**root or {})
    return Case([issue(root, **leaf)], root.pem, settings or {})


def chained(trusts="root", sends=2, root=None, **middle):
    made = {"root": authority(**root or {})}
    made["middle"] = authority(made["root"], **middle)
    made["leaf"] = issue(made["middle"])
    made["sibling"] = authority(made["root"]) if trusts == "sibling" else None
    return Case([made["leaf"], made["middle"], made["root"]][:sends], made[trusts].pem)


def pinned(issuer=None, **leaf):
    own = issue(issuer, **leaf)
    return Case([own], own.pem)


def namesakes(signer):
    """Of three authorities with one name and no key identifiers, the first two are trusted."""
    roots = [authority(common_name="kubernetes", identifiers=False) for _ in range(3)]
    return Case([issue(roots[signer], identifiers=False)], roots[0].pem + roots[1].pem)


def signed_by_a_pinned_server():
    server = issue(authority())
    return Case([issue(server), server], server.pem)


def after(text):
    case = signed()
    return case._replace(trusted=text + case.trusted)


def named(name, *names):
    return signed(settings={"tls-server-name": name}, names=names)


def limited_to(domain):
    limit = x509.NameConstraints([x509.DNSName(domain)], None)
    return signed({"extension": limit}, {"tls-server-name": "a.b.test"}, names=["a.b.test"])


SKIP = {"insecure-skip-tls-verify": True}
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\5\0")

ACCEPTED = {
    "a usual chain": chained,
    "a trusted intermediate": lambda: chained("middle", sends=1),
    "a trusted intermediate, with the root sent": lambda: chained("middle", sends=3),
    "a pinned leaf": lambda: pinned(authority()),
    "a pinned leaf, with its chain sent": lambda: chained("leaf", sends=3),
    "a pinned leaf that signed itself": lambda: pinned(is_ca=None, usages=(), purposes=()),
    "a pinned authority": lambda: pinned(is_ca=True, usages=["digital_signature", "key_cert_sign"]),
    "no key identifiers": lambda: signed({"identifiers": False}, identifiers=False),
    "no key usage": lambda: signed({"usages": ()}, usages=(), purposes=()),
    "basic constraints that are not critical": lambda: signed({"critical": False}),
    "the first of two authorities of one name": lambda: namesakes(0),
    "the second of two authorities of one name": lambda: namesakes(1),
    "a file with text and a broken certificate": lambda: after("# Zoë\n".encode() + BROKEN),
    "RSA keys of 1,024 bits": lambda: signed({"key": rsa_key(1024)}, key=rsa_key(1024, 1)),
    "a root that signed itself with SHA-1": lambda: signed(
        {"key": rsa_key(2048), "digest": hashes.SHA1}
    ),
    "RSA with SHA-512": lambda: signed({"key": rsa_key(2048)}, digest=hashes.SHA512),
    "Ed25519": lambda: signed({"key": Ed25519PrivateKey.generate(), "digest": None}, digest=None),
    "P-384 and P-521": lambda: signed(
        {"key": ec.generate_private_key(ec.SECP521R1())},
        key=ec.generate_private_key(ec.SECP384R1()),
        digest=hashes.SHA384,
    ),
    "tls-server-name": lambda: named("kubernetes", "kubernetes"),
    "a wildcard": lambda: named("a.b.test", "*.b.test"),
    "a name within the constraints": lambda: limited_to("b.test"),
    "insecure-skip-tls-verify": lambda: Case([issue(days=PAST, names=["other"])], b"", SKIP),
}

REFUSED = {
    "another authority": lambda: signed()._replace(trusted=authority().pem),
    "another intermediate of the same root": lambda: chained("sibling", sends=3),
    "another pinned leaf": lambda: pinned()._replace(trusted=issue().pem),
    "a third authority of the same name": lambda: namesakes(2),
    "a missing intermediate": lambda: chained(sends=1),
    "a file with no certificate": lambda: signed()._replace(trusted=BROKEN),
    "an expired leaf": lambda: signed(days=PAST),
    "an expired pinned leaf": lambda: pinned(authority(), days=PAST),
    "an expired root": lambda: signed({"days": PAST}),
    "an expired trusted intermediate": lambda: chained("middle", days=PAST),
    "a leaf that is not yet valid": lambda: signed(days=FUTURE),
    "a wrong name": lambda: signed(names=["127.0.0.2", "other"]),
    "a wrong name on a pinned leaf": lambda: pinned(names=["other"]),
    "an address in the common name only": lambda: signed(common_name="127.0.0.1", names=()),
    "a name in the common name only": lambda: signed(
        settings={"tls-server-name": "kubernetes"}, common_name="kubernetes", names=()
    ),
    "a wrong tls-server-name": lambda: named("kubernetes", "127.0.0.1"),
    "a wildcard for two labels": lambda: named("a.a.b.test", "*.b.test"),
    "a wildcard for part of a label": lambda: named("ab.b.test", "a*.b.test"),
    "a name outside the constraints": lambda: limited_to("c.test"),
    "a root that is no CA": lambda: signed({"is_ca": False}),
    "a root with no basic constraints": lambda: signed({"is_ca": None}),
    "a root that may not sign": lambda: signed({"usages": ["digital_signature"]}),
    "an intermediate that is no CA": lambda: chained(is_ca=False),
    "an intermediate with no basic constraints": lambda: chained(is_ca=None),
    "a trusted intermediate with no basic constraints": lambda: chained("middle", is_ca=None),
    "a leaf that a pinned server signed": signed_by_a_pinned_server,
    "a path that is too long": lambda: chained(root={"path_length": 0}),
    "a leaf for clients": lambda: signed(purposes=[PURPOSE.CLIENT_AUTH]),
    "a pinned leaf for clients": lambda: pinned(purposes=[PURPOSE.CLIENT_AUTH]),
    "a trusted intermediate for clients": lambda: chained("middle", purposes=[PURPOSE.CLIENT_AUTH]),
    "an unknown critical extension": lambda: signed(extension=UNKNOWN),
    "a leaf signed with SHA-1": lambda: signed({"key": rsa_key(2048)}, digest=hashes.SHA1),
    "an intermediate signed with SHA-1": lambda: chained(
        root={"key": rsa_key(2048)}, digest=hashes.SHA1
    ),
    "a small curve": lambda: signed({"key": ec.generate_private_key(ec.SECP192R1())}),
    "a digest that Go lacks": lambda: signed(digest=hashes.SHA224),
    "insecure-skip-tls-verify beside an authority": lambda: signed(settings=SKIP),
}

# docs/connecting.md lists these. Python cannot change OpenSSL's verdict on them.
ACCEPTED_ONLY_BY_GO = {
    "a leaf for any purpose": lambda: signed(purposes=[PURPOSE.ANY_EXTENDED_KEY_USAGE]),
    "a leaf whose key usage excludes TLS": lambda: pinned(is_ca=True, usages=["key_cert_sign"]),
    "a wildcard for a top-level domain": lambda: named("a.test", "*.test"),
}
