"""Which tokens may come next, so that a model can write nothing but a permutation."""

from collections.abc import Callable, Sequence

from esstack.models.llm.contracts import Permutation


class PermutationGrammar:
    """No item may be the start of another, which a closing bracket ensures."""

    def __init__(self, form: Permutation, encode: Callable[[str], Sequence[int]], end_token: int) -> None:
        self._first = [tuple(encode(item)) for item in form.items]
        self._later = [tuple(encode(form.separator + item)) for item in form.items]
        self._end_token = end_token

    @property
    def most_tokens(self) -> int:
        return max(map(len, self._first)) + sum(map(len, self._later)) + 1

    def allowed(self, written: Sequence[int]) -> list[int]:
        unused = set(range(len(self._first)))
        spellings = self._first
        partial: tuple[int, ...] = ()
        for token in written:
            partial += (token,)
            finished = next((item for item in unused if spellings[item] == partial), None)
            if finished is not None:
                unused.remove(finished)
                spellings, partial = self._later, ()
        matching = (spellings[item] for item in unused if spellings[item][: len(partial)] == partial)
        return sorted({spelling[len(partial)] for spelling in matching}) or [self._end_token]
