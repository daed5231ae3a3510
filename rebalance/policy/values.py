"""Values that people type in a policy as text and the code uses as numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec


class Section(
    msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True
):
    """A mapping in the policy. Its keys are camelCase, and an unknown one is an error."""


class Duration(float):
    """Seconds, written as Go writes them: 90s, 5m, 1h30m."""


class Quantity(int):
    """Thousandths of a unit, written as Kubernetes writes them: 500m, 64, 256Gi."""


@dataclass(frozen=True)
class Check:
    """Stands in `Annotated`: a function that raises ValueError for a value that is not allowed."""

    run: Callable[[Any], object]
