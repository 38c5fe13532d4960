"""The keys of a formula model."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field, WithJsonSchema

from bayeswf.models.statements.formulas.families import FAMILIES, LINKS
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import Expressions, Text, Texts
from bayeswf.workflow.mentions import names_in
from bayeswf.workflow.spec import DataSpec, ModelSpec

# An editor offers these names. Any text is read, so that other tools' names can be translated or explained.
FamilyName = Annotated[Text, WithJsonSchema({"enum": list(FAMILIES)})]
LinkName = Annotated[Text, WithJsonSchema({"enum": list(LINKS)})]


class FormulaSpec(ModelSpec):
    called: ClassVar[str] = "a model with a formula"
    remedy_elsewhere: ClassVar[str] = "Say it in the model itself."
    takes_shared_priors: ClassVar[bool] = True

    formula: Texts = Field(description="A formula in lme4 notation; later ones model other parameters.")
    family: FamilyName | None = Field(default=None, description="The distribution of the response; normal by default.")
    link: LinkName | None = Field(default=None, description="The link, where it is not the family's usual one.")
    group: Text | None = Field(default=None, description="The column whose groups `pooling` refers to.")
    pooling: Literal["complete", "none", "partial"] | None = Field(default=None, description="What groups share.")
    varying: Texts = Field(default=(), description="The terms that vary by group; all by default.")
    priors: Expressions = Field(default={}, description="Priors by parameter or class, for a formula.")

    def mentioned_names(self) -> set[str]:
        found = {name for text in self.formula for name in names_in(text)}
        return found | {self.group} if self.group else found

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.pooling in ("none", "partial") and not self.group:
            cause = f"'pooling: {self.pooling}' needs a group."
            yield BadKeyError(("pooling",), cause, "Name its column with 'group'.")
        if self.group and not self.pooling:
            remedy = "Add pooling: complete, none or partial."
            yield BadKeyError(("group",), "'group' needs 'pooling' beside it.", remedy)
        if self.varying and not self.group:
            yield BadKeyError(("varying",), "'varying' needs 'group' and 'pooling' beside it.")
