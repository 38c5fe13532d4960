"""The names in a model's text that may be columns, found without parsing it."""

import re

from bayeswf.language.syntax import IDENTIFIER

_TOKEN = re.compile(rf"""\#[^\n]*|"[^"]*"|'[^']*'|`(?P<quoted>[^`]+)`|(?P<plain>{IDENTIFIER})(?P<call>\s*\()?""")


def names_in(text: str) -> set[str]:
    """The names of parameters are among them; those of functions, and labels, are not."""
    found = {token["quoted"] or token["plain"] for token in _TOKEN.finditer(text) if not token["call"]}
    return {name for name in found if name}
