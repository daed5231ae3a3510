"""Hides what CEL selectors say, and keeps what they select.

Each selector is evaluated on each device, and becomes a look-up of that result. So the attributes
can go too, but for those that a constraint compares and those that tell GPUs apart.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rebalance.model.devices import DeviceClass, DeviceId, DeviceRequest, qualified
from rebalance.model.gpus.strength import DEVICE_NAMES, DEVICE_VERSIONS, MIG_TYPE
from rebalance.model.snapshot import Snapshot
from rebalance.redaction.pseudonyms import Renaming

_DOMAIN = "redacted.example"
_MIG = re.compile(rf"{MIG_TYPE}\Z")
_VERSION = re.compile(r"[0-9]{1,4}(?:\.[0-9]{1,4})?")


class DeviceRedactor:
    def __init__(self, snapshot: Snapshot, renaming: Renaming) -> None:
        self._renaming = renaming
        claims = [*(snapshot.resource_claims or {}).values(), *snapshot.claim_templates.values()]
        specs = {claim.spec for claim in claims}
        selecting: list[DeviceClass | DeviceRequest] = [
            *snapshot.device_classes.values(),
            *(r for s in specs for r in s.choices()),
        ]
        self._expressions = sorted({each for user in selecting for each in user.selectors})
        self._compared = {each.attribute for spec in specs for each in spec.constraints}
        self._devices = {
            (each.generation, device.id): device
            for each in snapshot.resource_slices
            for device in each.devices
        }

    def expression(self, text: str) -> str:
        return f"device.attributes['{_DOMAIN}'].{self._renaming.opaque(text)}"

    def attribute(self, name: str) -> str:
        return f"{_DOMAIN}/{self._renaming.opaque(name)}"

    def hide_attributes(self, resource_slice: dict[str, Any]) -> None:
        spec = resource_slice.get("spec", {})
        driver, pool = spec.get("driver", ""), spec.get("pool", {})
        for device in spec.get("devices", ()):
            found = {qualified(n, driver): v for n, v in device.get("attributes", {}).items()}
            device["attributes"] = {
                self.attribute(name): {"string": self._renaming.opaque(str(value))}
                for name, value in found.items()
                if name in self._compared and value
            }
            device["attributes"] |= dict(self._of_gpu(driver, found))
            key = pool.get("generation", 0), (driver, pool.get("name", ""), device["name"])
            device["attributes"] |= dict(self._results(key))

    def _of_gpu(self, driver: str, found: dict[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
        """The attributes by which GPUs are compared."""
        for name in (*DEVICE_NAMES, *DEVICE_VERSIONS):
            for value in found.get(f"{driver}/{name}", {}).values():
                text = str(value)
                kept = (_VERSION if name in DEVICE_VERSIONS else _MIG).match(text)
                yield name, {"string": kept[0] if kept else self._renaming.opaque(text)}

    def _results(self, key: tuple[int, DeviceId]) -> Iterator[tuple[str, dict[str, bool]]]:
        """Each selector's result as an attribute. One that fails leaves none, and still fails."""
        from rebalance.placement.devices.cel.evaluation import SelectorError, selects

        for text in self._expressions:
            with suppress(SelectorError):
                yield self.attribute(text), {"bool": selects(text, self._devices[key])}
