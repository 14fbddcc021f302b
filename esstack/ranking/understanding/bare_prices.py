"""Whether a number with no currency is a price: in "laptop under 500" it is, and in "tv under 55" it is not."""

from esstack.index.fields import Field
from esstack.index.requests import all_of, any_of, none_of
from esstack.index.vocabulary import Vocabulary
from esstack.index.words.subjects import subject_of

SIZE_UNITS = ("inch", "cm", "l")
LEAST_SHARE_OF_MEDIAN = 0.2
SEVERAL = 3


def is_plausible_price(number: float, wanted: str, vocabulary: Vocabulary, price: Field) -> bool:
    """It is not the size of such products, and not far below what they cost."""
    index, locale = vocabulary.index, vocabulary.request.locale
    # People's limits are round numbers. Any other needs several cheaper products to speak for it.
    is_round = number % 10 in (0, 9) or number % 25 == 0 or number > 100
    if not (subject := subject_of(wanted, vocabulary.language)) or not price.has_doc_values:
        return is_round
    such = all_of([index.with_word(subject, locale, ["names"]), none_of([index.made_for(subject, locale)])])
    of_that_size = any_of([vocabulary.in_any_form(f"{number:g} {unit}", ["names"]) for unit in SIZE_UNITS])
    cheaper = {"range": {price.path: {"lt": number}}}
    sized, cheap = vocabulary.count([all_of([such, of_that_size]), all_of([such, cheaper])], SEVERAL)
    median = vocabulary.median(price.path, such) or 0
    return not sized and number >= LEAST_SHARE_OF_MEDIAN * median and (is_round or cheap >= SEVERAL)
