"""Users' text in formats for programs, which a terminal may yet be shown: no character in it may steer one."""

import json
import re

# The C0 and C1 controls, the separators of lines and paragraphs, and the overrides of the direction of text.
_BEYOND_C0 = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_CONTROL = re.compile(rf"[\x00-\x1f{_BEYOND_C0}]")
_LEFT_BY_JSON = re.compile(f"[{_BEYOND_C0}]")


def without_controls(text: str) -> str:
    """The text with control characters spelt out, as Python would. Joiners and odd spaces are text, and stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def to_json(value: object) -> str:
    """JSON that keeps letters as they are, and escapes every control character."""
    return _LEFT_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
