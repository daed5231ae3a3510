"""`find` and `findAll`, on the runtime's own RE2. Python's `re` has another syntax and no bound."""

from functools import cache
from itertools import count

from cel_expr_python import cel

from rebalance.placement.devices.cel.functions import INT, STRING, Function

_TEXTS = cel.Type.List(STRING)


@cache
def _marking() -> cel.Expression:
    """Puts a mark around each match. `regex.extractAll` would drop empty ones and refuse groups."""
    config = cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]")
    variables = dict.fromkeys(("text", "pattern", "mark"), STRING)
    environment = cel.NewEnv(config=config, variables=variables)
    return environment.compile(r"regex.replace(text, pattern, mark + r'\0' + mark)")


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    mark = next(each for each in map(chr, count(0xE000)) if each not in text)
    marked = _marking().eval(data={"text": text, "pattern": pattern, "mark": mark})
    if marked.type() != STRING or r"\C" in pattern:  # Go lacks this escape for a single byte
        raise ValueError(f"{pattern!r:.40} is not a regular expression")
    found: list[str] = marked.value().split(mark)[1::2]
    return found if most < 0 else found[:most]


FUNCTIONS = (
    Function(".find", (STRING, STRING), STRING, lambda a, b: "".join(_find_all(a, b, 1))),
    Function(".findAll", (STRING, STRING), _TEXTS, _find_all),
    Function(".findAll", (STRING, STRING, INT), _TEXTS, _find_all),
)
