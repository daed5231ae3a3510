"""Label selectors and node selectors, with Kubernetes' rules for matching."""

import re
from collections.abc import Mapping

from rebalance.model.base import Frozen

_INT64 = re.compile(r"[+-]?[0-9]{1,19}")


def _integer(text: str) -> int | None:
    return int(text) if _INT64.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(Frozen, frozen=True):
    key: str
    operator: str  # In, NotIn, Exists or DoesNotExist; for nodes also Gt or Lt
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, None if it is absent, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                have, limit = _integer(value), _integer(self.values[0])
                if have is None or limit is None:
                    return False
                return have > limit if self.operator == "Gt" else have < limit
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(Frozen, frozen=True):
    """Requirements that must all be met; an empty one matches everything. A null one is None."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, "In", (labels[key],)) for key in sorted(labels)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.accepts(labels.get(each.key)) for each in self.requirements)

    def narrowed(self, *more: Requirement) -> "Selector":
        """This selector with more requirements, sorted so that equal selectors compare equal."""
        unique = {*self.requirements, *more}
        return Selector(tuple(sorted(unique, key=lambda r: (r.key, r.operator, r.values))))

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


class NodeTerm(Frozen, frozen=True):
    """One term of a node selector. An empty term matches no node."""

    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()  # on metadata.name, the only field allowed

    def __str__(self) -> str:
        return ",".join(map(str, self.expressions + self.fields))
