"""A server's URL, whose login, query and fragment may be secrets and are never written out."""

import re
from base64 import b64encode
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

_HIDDEN = "REDACTED"
_SHORTEST_SECRET = 4  # a shorter value, as in dedup=1, would be found all over a message

# People leave `@`, `/`, `?` and `#` unescaped in a password. So the login is the shortest that
# leaves a host, and an `@` after the host is taken to end it unless it follows an `=`.
_PARTS = re.compile(
    r"""(?P<scheme>(?i:https?)://)
        (?:(?P<login>.*?)@)??
        (?P<place>(?:\[[^\]/?\#@]+\]|[^:/?\#@]+)(?::[0-9]*)?(?:/[^?\#@]*)?)
        (?P<rest>[?\#][^@=]*(?:=.*)?)?""",
    re.VERBOSE | re.DOTALL,
)


class Url(str):
    __slots__ = ()

    def _part(self, name: str) -> str:
        found = _PARTS.fullmatch(self)
        return (found and found[name]) or ""

    @property
    def address(self) -> str:
        """The scheme, host, port and path, which a message may show. It is empty for a bad URL."""
        return self._part("scheme") + self._part("place")

    @property
    def ambiguity(self) -> str:
        """Why its host cannot be told, if an `@` could be in the query or could end the login."""
        is_clear = "@" not in self._part("rest")
        return "" if is_clear else "its host is unclear; percent-encode its password and its query"

    @property
    def query(self) -> str:
        """The query as it is sent: as it was written, with what may not be in a URL escaped."""
        return quote(self._part("rest").partition("#")[0][1:], safe="%/?:@!$&'()*+,;=[]")

    @property
    def headers(self) -> dict[str, str]:
        """The login, as basic authentication."""
        if not (login := self._part("login")):
            return {}
        pair = unquote_to_bytes(login if ":" in login else f"{login}:")
        return {"Authorization": f"Basic {b64encode(pair).decode()}"}

    @property
    def redacted(self) -> str:
        """The form that is saved. A user's name may be a token, and a fragment is never sent."""
        login = f"{_HIDDEN}@" if self._part("login") else ""
        query = f"?{_HIDDEN}" if self.query else ""
        return self._part("scheme") + login + self._part("place") + query

    @property
    def lacks_secrets(self) -> bool:
        """Whether it was saved without a part that the server needs."""
        return _HIDDEN in (self._part("login").rpartition(":")[2], self.query)

    def hidden_in(self, text: str) -> str:
        """The text without this URL's secrets, which a server or a library may have repeated."""
        values = [each.split("=", 1)[-1] for each in self.query.split("&")]
        written = [*self._part("login").split(":", 1), *values]
        secrets = {form(each) for each in written for form in (str, unquote, unquote_plus)}
        secrets |= {quote(each, safe="") for each in secrets}
        secrets |= {each.removeprefix("Basic ") for each in self.headers.values()}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, _HIDDEN)
        return text
