"""IP addresses and CIDR ranges, by which a selector may choose a network device."""

import re
from collections.abc import Callable
from functools import partial
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv6Address,
    IPv6Interface,
    ip_address,
    ip_interface,
    ip_network,
)

from rebalance.placement.devices.cel.functions import (
    BOOL,
    INT,
    STRING,
    TAGGED,
    Function,
    Malformed,
    Tag,
    accepts,
)

_IP, _CIDR = Tag("network address"), Tag("network range")
_PREFIX_LENGTH = re.compile("0|[1-9][0-9]{0,2}")
_LOCAL_MULTICAST = ip_network("224.0.0.0/24")
_BROADCAST = ip_address("255.255.255.255")


def _address(given: str | bytes) -> IPv4Address | IPv6Address:
    """Kubernetes takes neither a zone nor an IPv4 address inside an IPv6 one."""
    text = given if isinstance(given, str) else _IP.text(given)
    try:
        address = ip_address(text)
    except ValueError:
        address = None
    if address is None or (isinstance(address, IPv6Address) and address.ipv4_mapped) or "%" in text:
        raise Malformed(f"{text!r:.50} is not an IP address")
    return address


def _range(given: str | bytes) -> IPv4Interface | IPv6Interface:
    """The range with its host bits, which Kubernetes keeps."""
    text = given if isinstance(given, str) else _CIDR.text(given)
    start, _, length = text.partition("/")
    if not _PREFIX_LENGTH.fullmatch(length) or int(length) > _address(start).max_prefixlen:
        raise Malformed(f"{text!r:.50} is not a CIDR range")
    return ip_interface(text)


def _contains_address(outer: bytes, inner: str | bytes) -> bool:
    return _address(inner) in _range(outer).network


def _contains_range(outer: bytes, inner: str | bytes) -> bool:
    wide, narrow = _range(outer).network, _range(inner).network
    return narrow.network_address in wide and wide.prefixlen <= narrow.prefixlen


def _is_local_multicast(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 4:
        return address in _LOCAL_MULTICAST
    return address.is_multicast and address.packed[1] % 16 == 2


def _is_global_unicast(address: IPv4Address | IPv6Address) -> bool:
    """As in Go, a private address counts."""
    is_local = address.is_loopback or address.is_link_local
    return not (is_local or address.is_unspecified or address.is_multicast or address == _BROADCAST)


_KINDS: dict[str, Callable[[IPv4Address | IPv6Address], bool]] = {
    ".isUnspecified": lambda address: address.is_unspecified,
    ".isLoopback": lambda address: address.is_loopback,
    ".isLinkLocalUnicast": lambda address: address.is_link_local,
    ".isLinkLocalMulticast": _is_local_multicast,
    ".isGlobalUnicast": _is_global_unicast,
}


def _is_kind(kind: str, address: bytes) -> bool:
    return _KINDS[kind](_address(address))


FUNCTIONS = (
    Function("ip", (STRING,), TAGGED, lambda text: _IP.wrap(_address(text))),
    Function("isIP", (STRING,), BOOL, accepts(_address)),
    Function("ip.isCanonical", (STRING,), BOOL, lambda text: str(_address(text)) == text),
    Function(".family", (TAGGED,), INT, lambda each: _address(each).version),
    *(Function(kind, (TAGGED,), BOOL, partial(_is_kind, kind)) for kind in _KINDS),
    Function("cidr", (STRING,), TAGGED, lambda text: _CIDR.wrap(_range(text))),
    Function("isCIDR", (STRING,), BOOL, accepts(_range)),
    Function(".ip", (TAGGED,), TAGGED, lambda each: _IP.wrap(_range(each).ip)),
    Function(".masked", (TAGGED,), TAGGED, lambda each: _CIDR.wrap(_range(each).network)),
    Function(".prefixLength", (TAGGED,), INT, lambda each: _range(each).network.prefixlen),
    *(Function(".containsIP", (TAGGED, to), BOOL, _contains_address) for to in (STRING, TAGGED)),
    *(Function(".containsCIDR", (TAGGED, to), BOOL, _contains_range) for to in (STRING, TAGGED)),
)
