"""Kubernetes versions, for the rules that differ between them."""

import re
from typing import TypeAlias

Version: TypeAlias = tuple[int, int, int]

KNOWN_MINORS = range(30, 38)
_ASSUMED = (1, 34, 3)


def parse_version(text: str) -> Version:
    """Reads text such as v1.31.4-eks-1. Anything else counts as 1.34."""
    found = re.match(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", text)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else _ASSUMED
