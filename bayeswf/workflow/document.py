"""A YAML file as mappings, lists and text, with the line of every value. No scalar is given a type here."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from bayeswf.core.errors import InputError, Place

# Stated limits, far above any workflow that is written by hand. The last three count what aliases expand to.
MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 20_000
MAX_CHARACTERS = 1_000_000

type Value = str | list[Value] | dict[str, Value] | None
type Keys = tuple[str | int, ...]
type Pairs = dict[str, tuple[yaml.Node, yaml.Node]]

_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "seq", "map", "merge")}
_MODEL_NAME_KEYS = ("best", "was")  # a model may be called null
_FILE_KEYS = ("data", "path", "python", "fit")  # a file's name keeps its accents as they are typed
_NAMED_LIST_KEYS = ("validation", "checks")
_QUOTE_IT = "Check the indentation, and put quotes round a value that starts with a symbol or holds ': ' or brackets."


def read_document(path: Path, content: bytes | None = None) -> tuple[Value, dict[Keys, int]]:
    """The file's content, and each value's line by its keys. Methods and checks are keyed by name, not position.

    `content` is read in place of a file at `path`.
    """
    walk = _Walk(str(path))
    root = _compose(_content(path) if content is None else content, path)
    if root is None:
        return None, {}
    return walk.value(root, (), 0), walk.lines


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"The workflow cannot be read: {error.strerror}.", Place(str(path))) from None


def _compose(content: bytes, path: Path) -> yaml.Node | None:
    if len(content) > MAX_BYTES:
        raise InputError(f"A workflow may hold at most {MAX_BYTES:,} bytes.", Place(str(path)), "Is this the data?")
    try:
        _refuse_excess(content, str(path))
        return yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, str(path)) from None
    except yaml.reader.ReaderError as error:
        place = Place(str(path), content.count(b"\n", 0, error.position) + 1)
        raise InputError(f"This is not plain UTF-8 text: {error.reason}.", place, "Save the file as UTF-8.") from None
    except (ValueError, OverflowError):
        raise InputError(
            "A \\U escape or a directive is out of range.", Place(str(path)), "Use single quotes."
        ) from None


def _refuse_excess(content: bytes, file: str) -> None:
    """Stop at the first value that is too deep or one too many, before composing can recurse on it."""
    depth = 0
    for count, event in enumerate(yaml.parse(content, yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH or count > 2 * MAX_VALUES:  # a list or mapping is two events
            cause = f"A workflow may be nested {MAX_DEPTH} deep and hold {MAX_VALUES:,} values, and no more."
            raise InputError(cause, Place(file, event.start_mark.line + 1 if event.start_mark else None))


def _syntax_error(error: yaml.MarkedYAMLError, file: str) -> InputError:
    unfinished = error.context_mark and ("quoted" in str(error.context) or "simple key" in str(error.context))
    mark = error.context_mark if unfinished else error.problem_mark
    assert mark is not None
    text, remedy = mark.buffer or "", _QUOTE_IT
    if "'\\t'" in str(error.problem):
        remedy = "Use spaces here, not tabs."
    elif "escape" in str(error.problem):
        remedy = "Inside double quotes a backslash is special: use single quotes."
    elif odd := re.search(r":\xa0|^ *\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, odd.start()) + 1
        remedy = f"Line {line} has a no-break space, as pasted text may: type a plain one."
    cause = ", ".join(part for part in (error.context, error.problem) if part)
    return InputError(f"This is not valid YAML: {cause}.", Place(file, mark.line + 1), remedy)


@dataclass
class _Walk:
    """Expands aliases and merge keys within a budget, and notes lines on the way."""

    file: str
    lines: dict[Keys, int] = field(default_factory=dict)
    values: int = 0
    characters: int = 0

    def value(self, node: yaml.Node, keys: Keys, depth: int) -> Value:
        self._admit(node, depth)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, keys)
        if isinstance(node, yaml.SequenceNode):
            return [self._item(node, at, keys, depth) for at in range(len(node.value))]
        entries = {}
        for name, (key, child) in self._pairs(node, depth).items():
            entries[name] = self._entry(key, child, (*keys, name), depth)
        return entries

    def _scalar(self, node: yaml.ScalarNode, keys: Keys) -> str | None:
        key = keys[-1] if keys else None
        if node.style is None and node.value in ("null", "~") and isinstance(key, str) and key not in _MODEL_NAME_KEYS:
            return None
        return str(node.value) if key in _FILE_KEYS else _composed(node)

    def _entry(self, key: yaml.Node, node: yaml.Node, keys: Keys, depth: int) -> Value:
        written = isinstance(node, yaml.ScalarNode) and node.value
        self.lines[keys] = _line(node if written else key)
        if written and keys[-1] in _NAMED_LIST_KEYS:
            self.lines[*keys, node.value] = _line(node)
        return self.value(node, keys, depth + 1)

    def _item(self, parent: yaml.Node, at: int, keys: Keys, depth: int) -> Value:
        node = parent.value[at]
        self._refuse_split(parent, node, keys[-1] if keys else "the entry")
        if keys and keys[-1] in _NAMED_LIST_KEYS:
            if isinstance(node, yaml.ScalarNode):
                self.lines[*keys, node.value] = _line(node)
            return self.value(node, keys, depth + 1)
        self.lines[*keys, at] = _line(node)
        return self.value(node, (*keys, at), depth + 1)

    def _pairs(self, mapping: yaml.Node, depth: int) -> Pairs:
        """The mapping's keys and values. Its own beat those it merges, and an earlier merge beats a later one."""
        own: Pairs = {}
        merged: Pairs = {}
        for key, node in mapping.value:
            self._admit(key, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise InputError("A key must be a name, not a list or a mapping.", self._place(key), _QUOTE_IT)
            name = _composed(key)
            self._refuse_split(mapping, key, name)
            self._refuse_split(mapping, node, name)
            if name == "<<":
                for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                    merged = self._merged(source, depth + 1) | merged
            elif name in own:
                cause = f"The key '{name}' is given twice, first on line {_line(own[name][0])}."
                raise InputError(cause, self._place(key), "Rename or remove one of them.")
            else:
                own[name] = key, node
        return merged | own

    def _merged(self, source: yaml.Node, depth: int) -> Pairs:
        self._admit(source, depth)
        if not isinstance(source, yaml.MappingNode):
            raise InputError("Only a mapping can be merged with <<.", self._place(source), "Write <<: *anchor.")
        return self._pairs(source, depth)

    def _refuse_split(self, parent: yaml.Node, node: yaml.Node, name: str | int) -> None:
        plain = isinstance(node, yaml.ScalarNode) and node.style is None
        in_brackets = isinstance(parent, yaml.CollectionNode) and parent.flow_style
        if in_brackets and plain and node.value.count("(") > node.value.count(")"):
            raise InputError(
                f"Inside braces or brackets YAML ends a value at a comma, which cuts {name} short at '{node.value}'.",
                self._place(node),
                'Put the whole of it in quotes, as in "normal(0, 1)", or write each entry on a line of its own.',
            )

    def _admit(self, node: yaml.Node, depth: int) -> None:
        self.values += 1
        self.characters += len(node.value)
        if depth > MAX_DEPTH or self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_DEPTH} levels, {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise InputError(f"With its aliases written out, the workflow passes {limits}.", self._place(node))
        if node.tag not in _PLAIN_TAGS:
            raise InputError(f"A workflow takes no YAML tag, such as '{node.tag}'.", self._place(node), _QUOTE_IT)
        if isinstance(node, yaml.ScalarNode) and re.search("[\0\ud800-\udfff]", node.value):
            raise InputError("An escape here stands for no character.", self._place(node), "Use single quotes.")

    def _place(self, node: yaml.Node) -> Place:
        return Place(self.file, _line(node))


def _line(node: yaml.Node) -> int:
    """The text of a block starts on the line after its `|`."""
    line = int(node.start_mark.line) + 1
    is_block = isinstance(node, yaml.ScalarNode) and node.style in ("|", ">")
    return line + 1 if is_block else line


def _composed(node: yaml.Node) -> str:
    """Accents in one form, which is also that of the data's names and labels."""
    return unicodedata.normalize("NFC", node.value)
