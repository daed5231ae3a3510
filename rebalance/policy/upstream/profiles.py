"""Which plugins a profile runs, and with what arguments."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import msgspec

from rebalance.files.yaml_text import Place
from rebalance.policy.decoding import PolicyError, at, decode_section, suggestion
from rebalance.policy.scheduling import Args
from rebalance.policy.upstream import evictor
from rebalance.policy.upstream.plugins import PLUGINS, GoalPlugin
from rebalance.policy.upstream.schema import DeschedulerProfile, EvictorArgs

EVICTOR = "DefaultEvictor"
_FILTER_POINTS = ("filter", "preevictionfilter", "preEvictionFilter")
_UNREAD_POINTS = ("presort", "sort")
_Args = TypeVar("_Args", bound=Args)


class Enabled(NamedTuple):
    plugin: GoalPlugin
    evictor: EvictorArgs
    place: Place

    @property
    def name(self) -> str:
        return type(self.plugin).__name__


class ProfileReader:
    def __init__(self, profile: DeschedulerProfile, place: Place, notices: list[str]) -> None:
        self._profile, self._place, self._notices = profile, place, notices
        self._configured: dict[str, int] = {}
        for index, config in enumerate(profile.plugin_config):
            if config.name in self._configured:
                where = (*place, "pluginConfig", index)
                raise PolicyError(where, f"{config.name} is configured twice in this profile")
            self._configured[config.name] = index

    def enabled(self) -> list[Enabled]:
        args, place = self._args(EVICTOR, EvictorArgs, self._place)
        with at(place):
            evictor.check(args)
        names = dict(self._names())
        for name, index in self._configured.items():
            if name != EVICTOR and name not in names:
                _require_known(name, (*self._place, "pluginConfig", index, "name"))
                self._notices.append(f"{name}: it is configured but not enabled, so it is off")
        found = []
        for name, listed_at in names.items():
            plugin, place = self._args(name, PLUGINS[name], listed_at)
            found.append(Enabled(plugin, args, place))
            self._notices.extend(f"{EVICTOR}: {each}" for each in evictor.notices(args))
            self._notices.extend(f"{name}: {each}" for each in plugin.notices())
        return found

    def _names(self) -> Iterator[tuple[str, Place]]:
        plugins = self._profile.plugins
        for field in msgspec.structs.fields(plugins):
            point, listed = field.encode_name, getattr(plugins, field.name)
            if point in _UNREAD_POINTS:
                if listed.enabled:
                    self._notices.append(f"plugins.{point}: it is ignored, here as upstream")
                continue
            if EVICTOR in listed.disabled:
                self._notices.append(f"{EVICTOR}: it cannot be disabled, here as upstream")
            for index, name in enumerate(listed.enabled):
                place = (*self._place, "plugins", point, "enabled", index)
                if name == EVICTOR and point in _FILTER_POINTS:
                    continue
                _require_known(name, place)
                belongs = "filter" if name == EVICTOR else PLUGINS[name].point
                if belongs != point:
                    raise PolicyError(place, f"{name} belongs under {belongs}")
                if name in listed.disabled:
                    self._notices.append(f"{name}: it is both enabled and disabled, so it is off")
                else:
                    yield name, place

    def _args(self, name: str, kind: type[_Args], listed_at: Place) -> tuple[_Args, Place]:
        if name not in self._configured:
            return decode_section({}, kind, listed_at), listed_at
        index = self._configured[name]
        place = (*self._place, "pluginConfig", index, "args")
        return decode_section(self._profile.plugin_config[index].args, kind, place), place


def _require_known(name: str, place: Place) -> None:
    if name != EVICTOR and name not in PLUGINS:
        hint = suggestion(name, [EVICTOR, *PLUGINS])
        raise PolicyError(place, f"the plugin {name} cannot be honoured; {hint}")
