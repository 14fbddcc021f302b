from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Request
from esstack.index.fields import Field, filter_clauses
from esstack.ranking.understanding.constraints import Constraints

FIELDS = {name: Field("number", name) for name in ("price", "stock", "weight_kg", "rating")}


def understood(text, fields=FIELDS):
    request = Constraints(SimpleNamespace(fields=fields, key="")).understand(Request(text))
    return request.text, list(request.scope)


@pytest.mark.parametrize(
    ("query", "text", "filters"),
    [
        ("sofa under $500", "sofa", ["price<500"]),
        ("Sofa UNDER 1,299.99 dollars in grey", "Sofa in grey", ["price<1299.99"]),
        ("laptop for less than $1.5k", "laptop", ["price<1500"]),
        ("gift between $10 and 20", "gift", ["price>=10", "price<=20"]),
        ("$10-$20 gift", "gift", ["price>=10", "price<=20"]),
        ("mug $15 or less", "mug", ["price<=15"]),
        ("mug no more than $15", "mug", ["price<=15"]),
        ("mesa por menos de 1.200,50 €", "mesa", ["price<1200.5"]),
        ("desk over $100 under $300", "desk", ["price<300", "price>100"]),
        ("tent weight under 2 kg", "tent", ["weight_kg<2"]),
        ("kettle 4 stars and up", "kettle", ["rating>=4"]),
        ("botella no más de 20 €", "botella", ["price<=20"]),
        ("mouse nothing over $10", "mouse", ["price<=10"]),
        ("mouse not less than $10", "mouse", ["price>=10"]),
        ("mesa máximo 20 euros", "mesa", ["price<=20"]),
        ("mug between 10 and $20", "mug", ["price>=10", "price<=20"]),
        ("kettle in stock", "kettle", ["stock>0"]),
        ("under $5", "under $5", ["price<5"]),
    ],
)
def test_constraints_become_filters(query, text, filters):
    assert understood(query) == (text, filters)


@pytest.mark.parametrize(
    "query",
    [
        "toys for kids under 3",
        "vitamins for women over 50",
        "40 under 40",
        "mouse not in stock",
        "broth cooked in stock",
        "iphone 15 - $799",
        "harness for dogs under 40",
        "laptop weight under 500 g",
        "mouse under $3,000,000,000",
        "under 30 inch desk",
        "under armour 500",
        "$50 gift card",
        "car seat up to 20 kg",
        "12 quart stock pot",
        "iphone 15 pro max $50 case",
    ],
)
def test_other_numbers_stay_words(query):
    assert understood(query) == (query, [])


def test_an_index_without_a_price_gets_no_filter():
    assert understood("sofa under $500", {"price": Field("keyword", "price")}) == ("sofa under $500", [])


@given(
    st.lists(st.sampled_from([*"$€-,.k5", "under", "to", "1,000", "or less", "weight", "stars", " ", " "]))
)
def test_any_query_gives_valid_filters_and_some_text(parts):
    text, filters = understood("".join(["a ", *parts, " a"]))  # A bare number at the end would need an index.
    assert text.strip() and len(filter_clauses(filters, FIELDS)) == len(filters)
