"""The order of labels for which none is declared: that of R's `sort` in an English locale, on every machine."""

import unicodedata

# Spaces, punctuation and symbols come before digits, in this order (Unicode's root collation, which R has from ICU).
_SYMBOLS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
# Letters that Unicode does not split into a plain letter and an accent.
_PLAIN_LETTERS = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h"}
# Accents in their order: acute, grave, breve, circumflex, caron, ring, diaeresis, double acute, tilde and dot.
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307"
_ACCENT_RANKS = str.maketrans(_ACCENTS, "".join(sorted(_ACCENTS)))


class _Weights(dict[int, str]):
    """For `str.translate`: what a character counts as once its accent is set aside."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char in _SYMBOLS:
            weight = chr(_SYMBOLS.index(char))
        elif unicodedata.combining(char):
            weight = ""
        elif char.isalnum():
            weight = _PLAIN_LETTERS.get(char, char)
        else:
            weight = chr(len(_SYMBOLS)) + char
        self[code] = weight
        return weight


_WEIGHTS = _Weights()


def sort_key(label: str) -> tuple[str, str, str]:
    """By the letters; where those tie, by their accents; where those do too, lower case first."""
    folded = unicodedata.normalize("NFKD", label).casefold()
    return folded.translate(_WEIGHTS), folded.translate(_ACCENT_RANKS), label.swapcase()
