"""Pseudonyms that keep a plan the same: equal names stay equal, and sorted names stay sorted."""

import hmac
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from rebalance.model.conventions.node_problems import OUT_OF, sick_status
from rebalance.model.conventions.well_known import STARTUP_TAINT_DOMAINS
from rebalance.model.devices import CLASS_PREFIX, QUOTA_SUFFIX
from rebalance.model.gpus.resources import is_gpu, may_be_gpu
from rebalance.redaction import public

_SYSTEM = "kube-system"
_PLAIN_VALUE = re.compile(r"(?i:true|false)|[0-9]{1,3}")
_INTEGER = re.compile(r"[+-]?[0-9]+")
# What markers say: a word of theirs, a count, a cost or a duration.
_MARKER_VALUE = re.compile(
    r"on-completion|(?:non-)?preemptible|virt-launcher"
    r"|[+-]?[0-9]{1,10}(?:\.[0-9]+)?|(?:[0-9.]++(?:[mun]s|[dhms]))++"
)
_TOKEN = re.compile(r'(?:(?!__)[^\s,/=:"\[\]{}])+|__')  # __ joins the zones of a volume
_SLICES = re.compile(r"-MIG-[0-9]+g\.[0-9]+gb(?:-SHARED)?\Z|-SHARED\Z")  # ends a product
_ORDINAL = re.compile(r"-[0-9]{1,5}\Z")
_QUOTA_PREFIX = re.compile(r"(?:requests\.|limits\.|count/)?")


class Renaming:
    """Gives pseudonyms. Ties between pods and nodes are broken by name, so `names` keep order.

    A pseudonym is the name's rank followed by a keyed hash. Any other text gets the hash alone.
    """

    def __init__(
        self,
        key: bytes,
        names: Iterable[str] = (),
        *,
        numbered: Collection[str] = (),
        compared: Collection[str] = (),
    ) -> None:
        """`numbered` names keep their ordinal; the `compared` labels keep their numbers."""
        self._key = key
        self._compared = compared
        self._pseudonyms: dict[str, str] = {}
        self.hidden_numbers: set[str] = set()  # labels on which Gt and Lt no longer work
        for parent, children in _families(names).items():
            width = len(str(len(children) - 1))
            for rank, name in enumerate(children):
                start = f"{self.name(parent)}-" if parent else "a" if name < _SYSTEM else "n"
                ordinal = _ORDINAL.search(name) if name in numbered else None
                ending = ordinal[0] if ordinal else ""
                self._pseudonyms[name] = f"{start}{rank:0{width}}{self._hash(name, 4)}{ending}"

    def name(self, text: str) -> str:
        if _is_public(text):
            return text
        return self._pseudonyms.get(text) or self.opaque(text)

    def opaque(self, text: str) -> str:
        return f"x{self._hash(text, 16)}" if text else ""

    def subject(self, text: str) -> str:
        """A name with its namespace or kind: shop/web, or shop/deployment/web."""
        parts = text.split("/")
        kinds = range(1, len(parts) - 1)
        return "/".join(each if i in kinds else self.name(each) for i, each in enumerate(parts))

    def label(self, key: str) -> str:
        """The key of a label, an annotation or a taint."""
        if key in public.KEYS or public.NVIDIA_KEYS.fullmatch(key):
            return key
        domain = next((each for each in STARTUP_TAINT_DOMAINS if key.startswith(each)), "")
        return domain + self.name(key.removeprefix(domain))

    def word(self, text: str) -> str:
        """A kind, a condition's type, a reason or a state. A problem stays one."""
        if not text or text in public.WORDS:
            return text
        start = OUT_OF if text.startswith(OUT_OF) else ""
        end = {"True": "Problem", "False": "Ready"}.get(sick_status(text), "")
        return start + self.opaque(text).upper() + end

    def value(self, key: str, text: str) -> str:
        """The value under a label's key. It may be a list of names."""
        if (_INTEGER.fullmatch(text) and key in self._compared) or public.describes_gpu(key, text):
            return text
        if public.NVIDIA_KEYS.fullmatch(key) and (slices := _SLICES.search(text)):
            return self.value(key, text[: slices.start()]) + slices[0]
        is_marker = key != "app" and self.label(key) == key and not _refers_to_names(key)
        if is_marker and _MARKER_VALUE.fullmatch(text):
            return text
        if _INTEGER.fullmatch(text) and not _is_public(text):
            self.hidden_numbers.add(key)
        return _TOKEN.sub(lambda token: "__" if token[0] == "__" else self.name(token[0]), text)

    def domain(self, text: str) -> str:
        """An API group, or the vendor of a resource."""
        if text in public.API_GROUPS:
            return text
        # The scheduler tells Kubernetes' own resources by the end of their domain.
        ending = ".kubernetes.io" if text.endswith("kubernetes.io") else ".example"
        return self.opaque(text) + ending

    def resource(self, text: str) -> str:
        """A resource's name, also as a quota has it. A GPU's stays that of a GPU."""
        bare = _QUOTA_PREFIX.sub("", text, count=1)
        prefix, (domain, slash, rest) = text.removesuffix(bare), bare.partition("/")
        if public.RESOURCES.fullmatch(bare):
            return text
        if bare.startswith(CLASS_PREFIX):
            return prefix + CLASS_PREFIX + self.name(rest)
        for suffix in (QUOTA_SUFFIX, "/device"):  # of a DeviceClass
            if text.endswith(suffix):
                return self.name(text.removesuffix(suffix)) + suffix
        if not slash:
            return prefix + self.opaque(bare)
        sign = "mig-" if is_gpu(bare) else "gpu-" if may_be_gpu(bare) else ""
        return f"{prefix}{self.domain(domain)}/{sign}{self.opaque(rest)}"

    def image(self, text: str) -> str:
        """An image's name, hidden part by part, since the scheduler adds a missing :latest."""
        return re.sub(
            r"(:latest\b(?![^@]))|[^/:@]+", lambda part: part[1] or self.opaque(part[0]), text
        )

    def _hash(self, text: str, length: int) -> str:
        return hmac.digest(self._key, text.encode(errors="surrogatepass"), "sha256").hex()[:length]


def _is_public(text: str) -> bool:
    return text in public.NAMES or text in public.KEYS or bool(_PLAIN_VALUE.fullmatch(text))


def _refers_to_names(key: str) -> bool:
    """Whether a well-known label's value must stay equal to a name, even if it is all digits."""
    return key.endswith(("name", "hash", "group", "workload", "instance", "version", "zone"))


def _families(names: Iterable[str]) -> dict[str, list[str]]:
    """Each name under the longest that it extends with - or a dot, parents first.

    team-a/web sorts before team/web although team sorts before team-a. A pseudonym that extends
    its parent's keeps both orders, and shows which pods are a workload's.
    """
    families: dict[str, list[str]] = defaultdict(list)
    line: list[str] = []
    for name in sorted({*names, _SYSTEM}):
        while line and not name.startswith((f"{line[-1]}-", f"{line[-1]}.")):
            line.pop()
        if name == _SYSTEM:
            line = [name]
        elif not _is_public(name):
            families[line[-1] if line else ""].append(name)
            line.append(name)
    return families
