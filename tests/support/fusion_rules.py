"""What Elasticsearch 8.19 accepts in a search with `rrf` or `linear` retrievers, and how it refuses."""

from tests.support.proxy import Response

DEFAULT_WINDOW = 10
DEFAULT_SIZE = 10
LICENSED_FEATURES = {"rrf": "Reciprocal Rank Fusion (RRF)", "linear": "linear retriever"}
COMMON_KEYS = {"filter", "min_score", "_name"}
KEYS = {
    "rrf": {"retrievers", "rank_window_size", "rank_constant"},
    "linear": {"retrievers", "rank_window_size"},
    "standard": {"query", "sort", "search_after", "terminate_after", "collapse"},
    "knn": {"field", "query_vector", "k", "num_candidates", "similarity", "rescore_vector"},
}
NOT_BESIDE_A_RETRIEVER = ("query", "knn", "sort", "search_after", "terminate_after")


class Refusal(Exception):
    def __init__(self, reason, kind="x_content_parse_exception", status=400):
        super().__init__(reason)
        self.response = Response.error(status, kind, reason)


def is_fusion(retriever):
    return bool(LICENSED_FEATURES.keys() & retriever.keys())


def children_of(kind, options):
    return [entry["retriever"] if kind == "linear" else entry for entry in options["retrievers"]]


def check_search(body, params, licensed):
    """Raise a Refusal for whatever the real server refuses before it searches."""
    _check_retriever(body["retriever"], licensed, "size", body.get("size", DEFAULT_SIZE))
    for name in NOT_BESIDE_A_RETRIEVER:
        if name in body:
            raise _invalid(f"cannot specify [retriever] and [{name}]")
    (kind,) = body["retriever"]
    if "scroll" in params:
        raise _invalid(f"cannot specify [{kind}] and [scroll]")
    if params.get("allow_partial_search_results") in (True, "true"):
        raise _invalid(f"cannot specify [{kind}] and [allow_partial_search_results]")


def _check_retriever(retriever, licensed, wanted_by, wanted):
    unknown = [name for name in retriever if name not in KEYS]
    if unknown or len(retriever) != 1:
        raise Refusal(f"unknown retriever [{', '.join(unknown or retriever)}]", "parsing_exception")
    ((kind, options),) = retriever.items()
    if kind in LICENSED_FEATURES and not licensed:
        reason = f"current license is non-compliant for [{LICENSED_FEATURES[kind]}]"
        raise Refusal(reason, "security_exception", 403)
    _check_keys(kind, options, KEYS[kind] | COMMON_KEYS)
    if kind == "knn":
        _require(options, "field", "k", "num_candidates")
    if kind not in LICENSED_FEATURES:
        return

    _require(options, "retrievers")
    if kind == "linear":
        for entry in options["retrievers"]:
            _check_linear_entry(entry)
    window, constant = options.get("rank_window_size", DEFAULT_WINDOW), options.get("rank_constant", 60)
    for child in children_of(kind, options):
        _check_retriever(child, licensed, "rank_window_size", window)
    if not isinstance(constant, int) or constant < 1:
        raise Refusal(f"[rank_constant] must be an integer of at least [1], found [{constant}]")
    if wanted > window:
        raise _invalid(
            f"[{kind}] requires [rank_window_size: {window}] "
            f"be greater than or equal to [{wanted_by}: {wanted}]"
        )


def _check_linear_entry(entry):
    _check_keys("retriever-component", entry, {"retriever", "weight", "normalizer"})
    _require(entry, "retriever")
    if entry.get("weight", 1) < 0:
        raise Refusal(f"[weight] must be non-negative, found [{entry['weight']}]")
    if entry.get("normalizer", "none") not in ("none", "minmax", "l2_norm"):
        raise Refusal(f"Unknown normalizer [{entry['normalizer']}]")


def _check_keys(owner, options, known):
    for name in options:
        if name not in known:
            raise Refusal(f"[{owner}] unknown field [{name}]")


def _require(options, *names):
    if missing := [name for name in names if not options.get(name)]:
        raise Refusal(f"Required [{', '.join(missing)}]", "illegal_argument_exception")


def _invalid(reason):
    return Refusal(f"Validation Failed: 1: {reason};", "action_request_validation_exception")
