"""The base of the models that parse the JSON replies of gh and glab."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from policies.base.text import one_line
from policies.rules.masking import mask

_MAX_MASKED_CHARS = 2000
_MAX_SHOWN_CHARS = 300
# JavaScript clients lose precision from here on.
_INTEGER_LIMIT = 2**53


def _sanitize(text: str) -> str:
    return one_line(mask(text[:_MAX_MASKED_CHARS]), _MAX_SHOWN_CHARS)


# Text that may be shown to a client: masked, on one line, and short. A plain `str` field is none of those.
SafeText = Annotated[str, AfterValidator(_sanitize)]
# An id, a count or a line number. Fields of this type default to 0, which stands for a missing value.
Number = Annotated[int, Field(gt=0, lt=_INTEGER_LIMIT)]
# A flag that takes any JSON value, by its truth in Python.
Truthy = Annotated[bool, BeforeValidator(bool)]


class Reply(BaseModel):
    """The base class of the models that parse a forge's JSON. Parsing never fails, so every field needs a default.

    Replies vary with the forge's version and the account's rights, and one odd field must not hide the rest. A field
    that is missing, null or of the wrong type gets its default. Unknown keys are ignored.
    """

    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _treat_non_object_as_empty(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {}

    @field_validator("*", mode="wrap")
    @classmethod
    def _use_default_if_invalid(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise PydanticUseDefault from None
