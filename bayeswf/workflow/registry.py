"""The table in which adapters, validation methods and checks are each listed by one line."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType

from bayeswf.core.records import record
from bayeswf.workflow.fields import Spec


@record(eq=False)
class Registry[S: Spec](Mapping[str, type[S]]):
    """From the word in a workflow to the class of its options, whose module is imported only once it is asked for.

    `homes` gives each class as "package.module:Class". The functions that do the work stand in the same module.
    """

    homes: dict[str, str]

    def __getitem__(self, word: str) -> type[S]:
        options: type[S] = resolve_name(self.homes[word])
        return options

    def __contains__(self, word: object) -> bool:
        return word in self.homes

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes)

    def __len__(self) -> int:
        return len(self.homes)

    def module(self, word: str) -> ModuleType:
        module, _, _ = self.homes[word].partition(":")
        return import_module(module)
