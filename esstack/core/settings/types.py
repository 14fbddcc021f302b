"""The types of settings that must not get into a message, a results folder or a settings file as they are."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr
from pydantic_core import core_schema


def _fit_for_a_header(secret: SecretStr) -> SecretStr:
    """An HTTP library would quote a bad key in its own error."""
    key = secret.get_secret_value().strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("it holds a line break, or another character that no key has. Set it again")
    return SecretStr(key)


Key = Annotated[SecretStr, AfterValidator(_fit_for_a_header)]


class Address(str):
    """Where text is sent: one URL, or several with commas. It is shown and written without its login."""

    @property
    def public(self) -> str:
        urls = re.split(r",(?=\s*\w+://)", self)
        without_logins = (re.sub(r"^(\s*\w+://)?.*@", r"\1", url, flags=re.DOTALL) for url in urls)
        return ",".join(re.split("[?#]", url)[0] for url in without_logins)

    def __repr__(self) -> str:
        return repr(self.public)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        written = core_schema.plain_serializer_function_ser_schema(lambda address: address.public)
        return core_schema.no_info_after_validator_function(
            cls, core_schema.str_schema(), serialization=written
        )
