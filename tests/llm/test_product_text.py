import pytest

from esstack.core import Product
from esstack.core.errors import UsageError
from esstack.core.settings import Settings
from esstack.models.llm.product_text import llm_text


def test_a_column_is_sent_only_when_it_is_named(stack_with, demo):
    mug = Product("1", "Mug", attributes={"price": 9.5, "margin": 0.4})
    assert llm_text(mug, Settings()) == "Mug"
    assert llm_text(mug, Settings(llm_fields="title,price")) == "price: 9.5; Mug"
    with pytest.raises(UsageError, match="no field 'titel'"):
        stack_with(llm_fields="titel").pipeline(demo)
