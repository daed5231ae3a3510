"""What the API server answered, and how each failure is put to a person."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from rebalance.model.errors import ClusterError

Object = dict[str, Any]
T = TypeVar("T")

_LONGEST_MESSAGE = 600

_DENIAL = re.compile(
    r'admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy .* denied'
)


class Unreachable(ClusterError):
    """No answer came. If `sent`, the server may still have acted on the request."""

    def __init__(self, message: str, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


class Refused(ClusterError):
    """The server answered with an error status."""

    def __init__(self, message: str, status: int, may_pass: bool, is_denial: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.may_pass = may_pass
        self.is_denial = is_denial  # by admission, of this one object


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class _List(msgspec.Struct):
    items: list[Object]


@dataclass(frozen=True)
class Reply:
    request: str  # such as GET /api/v1/pods
    server: str
    status: int
    body: bytes
    retry_after: float | None
    may_pass: bool  # whether the same request could succeed in a moment

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except msgspec.DecodeError as error:
            raise ClusterError(
                f"{self.server} did not answer {self.request} as a Kubernetes API server would: "
                f"{error}"
            ) from error

    def json(self) -> Object:
        return self.decode(Object)

    def items(self) -> list[Object]:
        return self.decode(_List).items

    @property
    def message(self) -> str:
        """The server's own words, on one line."""
        text = "".join(c if c.isprintable() else " " for c in self._status().message[:4096])
        return " ".join(text.split())[:_LONGEST_MESSAGE]

    @property
    def causes(self) -> dict[str, str]:
        """Messages by the type of cause, which unlike the wording is stable."""
        return {cause.reason: cause.message for cause in self._status().details.causes}

    def _status(self) -> _Status:
        try:
            return msgspec.json.decode(self.body, type=_Status)
        except msgspec.DecodeError:  # priority and fairness, and proxies, answer in plain text
            return _Status(self.body.decode(errors="backslashreplace"))

    @property
    def is_denial(self) -> bool:
        """Whether admission refused it. A webhook chooses its status freely."""
        return not self.ok and bool(_DENIAL.search(self.message))

    def refusal(self) -> Refused:
        if self.status == 401:
            text = f"{self.server} rejected the credentials. Log in again, then retry."
        elif self.status == 403 and " cannot " in self.message:
            text = f"a permission is missing: {self.message}. docs/security.md lists the roles."
        else:
            text = f"{self.server} answered {self.request} with {self.status}: {self.message}"
        return Refused(text, self.status, self.may_pass, self.is_denial)
