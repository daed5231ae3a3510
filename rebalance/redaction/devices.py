"""Hides what CEL selectors say, and keeps what they select.

Each selector is evaluated on each device, and becomes a look-up of that result. So the attributes
can go too, but for those that a constraint compares.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rebalance.model.devices import DeviceClass, DeviceId, DeviceRequest, qualified
from rebalance.model.snapshot import Snapshot
from rebalance.redaction.pseudonyms import Renaming

_DOMAIN = "redacted.example"


class DeviceRedactor:
    def __init__(self, snapshot: Snapshot, renaming: Renaming) -> None:
        self._renaming = renaming
        claims = [*(snapshot.resource_claims or {}).values(), *snapshot.claim_templates.values()]
        specs = {claim.spec for claim in claims}
        holders: list[DeviceClass | DeviceRequest] = [
            *snapshot.device_classes.values(),
            *(r for s in specs for r in s.choices()),
        ]
        self._expressions = sorted({each for holder in holders for each in holder.selectors})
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
            key = pool.get("generation", 0), (driver, pool.get("name", ""), device["name"])
            device["attributes"] |= dict(self._results(key))

    def _results(self, key: tuple[int, DeviceId]) -> Iterator[tuple[str, dict[str, bool]]]:
        """A selector that fails leaves no attribute, and so still fails."""
        from rebalance.scheduler.devices.cel import SelectorError, selects

        for text in self._expressions:
            with suppress(SelectorError):
                yield self.attribute(text), {"bool": selects(text, self._devices[key])}
