"""The routes."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI, Query, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from esstack.core import LIST_FIELDS, JudgedQuery, Request, check_query
from esstack.core.errors import EsstackError, UsageError, for_the_log
from esstack.core.filters import parse_filter
from esstack.core.progress import log
from esstack.ranking.storefront.page import PageRequest
from esstack.server import schemas
from esstack.server.grading import Grading
from esstack.server.guard import Guard, refusal
from esstack.server.prometheus import Monitor
from esstack.server.service import OutOfTimeError, Service

T = TypeVar("T")
STATIC = Path(__file__).parent / "static"
PAGE_POLICY = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
RERANK_TOKENS = 256
PAGE_HITS = 10


def create_app(service: Service, grading: Grading, *, local: bool, workers: int) -> FastAPI:
    settings, monitor, pool = service.settings, Monitor(), ThreadPoolExecutor(workers, "esstack-request")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()
        pool.shutdown()

    async def work(action: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(pool, action, *arguments)

    problems: Any = {status: {"model": schemas.Problem} for status in (400, 401, 403, 413, 422, 503)}
    app = FastAPI(
        title="esstack", version=version("esstack"), lifespan=lifespan, responses=problems, redoc_url=None
    )
    key = settings.serve_key.get_secret_value() if settings.serve_key else None
    app.add_middleware(Guard, key=key, local=local, capacity=settings.max_requests, count=monitor.count)
    app.add_exception_handler(EsstackError, _explain)
    app.add_exception_handler(OSError, _explain)
    app.add_exception_handler(RequestValidationError, _explain)

    @app.get("/search")
    async def search(query: Annotated[schemas.SearchQuery, Query()]) -> schemas.SearchReply:
        """Rank products, as `esstack search --json` does, with pages, facets and sorting."""
        window = PageRequest(query.offset, query.top, query.sort, query.facet, query.facet_size)
        page = await work(service.search, _request(query, service), window, query.stage, query.client_id)
        monitor.observe(page.hits.ranking)
        steps = page.hits.ranking.steps
        return schemas.SearchReply(
            **page.hits.to_json(fields=(*LIST_FIELDS, *settings.shown_fields)),
            query_id=page.query_id,
            explanation=[
                {"stage": s.name, "hits": len(s.ids), "latency_ms": round(s.latency_ms, 2) or None}
                for s in steps
            ]
            if query.explain
            else None,
        )

    @app.post("/v1/rerank", response_model_exclude_none=True)
    @app.post("/v2/rerank", response_model_exclude_none=True)
    async def rerank(body: schemas.RerankBody) -> schemas.RerankReply:
        """Order your own documents, in the protocol of Cohere and Jina."""
        texts = [
            _encodable(document if isinstance(document, str) else document.text)
            for document in body.documents
        ]
        logits = await work(
            service.rerank, body.query, texts, body.max_tokens_per_doc or RERANK_TOKENS, service.deadline()
        )
        results = [
            schemas.Reranked(
                index=index,
                relevance_score=0.5 + math.tanh(logits[index] / 2) / 2,
                document=schemas.TextDocument(text=texts[index]) if body.return_documents else None,
            )
            for index in sorted(range(len(texts)), key=lambda index: -logits[index])[: body.top_n]
        ]
        return schemas.RerankReply(id=str(uuid.uuid4()), results=results)

    @app.get("/suggest")
    async def suggest(query: Annotated[schemas.SuggestQuery, Query()]) -> schemas.SuggestReply:
        """Queries that complete a half-typed text. Each has a match."""
        request = Request(
            query.q, query.locale, filters=tuple(query.filter), parameters=_parameters(query.param)
        )
        texts = await work(service.suggest, request, query.top)
        return schemas.SuggestReply(suggestions=[schemas.Suggestion(text=text) for text in texts])

    @app.post("/events", status_code=204)
    async def events(event: schemas.Event) -> None:
        """Log a click, in the User Behavior Insights schema."""
        if not service.log:
            raise UsageError("Clicks are not logged. Start the service with --click-log FILE.")
        about = event.event_attributes
        await work(
            service.log.event,
            event.action_name,
            event.query_id,
            event.client_id,
            about.object.object_id,
            about.position.ordinal,
        )

    @app.get("/stages")
    async def stages(query: Annotated[schemas.SearchQuery, Query()]) -> dict[str, Any]:
        """Every stage's top ten, with labels, for the page."""
        ranking = await work(service.side_by_side, _request(query, service), PAGE_HITS)
        return {
            "stages": [
                {"name": s.name, "ids": s.ids, "latency_ms": s.latency_ms, "fallback": s.fallback}
                for s in ranking.steps
            ],
            "rewrites": ranking.notes,
            "titles": {id: product.label for id, product in ranking.products.items()},
            "grades": await work(grading.grades, _judged(query.q, query.filter, query.locale, query.param)),
            "scale": list(grading.scale.items()),
        }

    @app.post("/grades", status_code=204)
    async def give_grade(body: schemas.Grade) -> None:
        """Save a judgment, for `esstack evaluate --judgments`."""
        check_query(body.query)
        query = _judged(body.query, body.filters, body.locale, body.params)
        await work(grading.give, query, body.id, body.grade)

    @app.get("/healthz")
    async def healthz() -> Response:
        """200 while Elasticsearch answered within the last second or so."""
        return (
            refusal(503, "Elasticsearch does not answer.")
            if service.trouble
            else JSONResponse({"status": "ok"})
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(monitor.text(), media_type=CONTENT_TYPE_LATEST)

    for path, file in {"/": "page.html", "/page.js": "page.js", "/page.css": "page.css"}.items():
        app.add_route(path, partial(_static, file), include_in_schema=False)
    return app


def _static(file: str, _: Any) -> Response:
    return FileResponse(STATIC / file, headers=PAGE_POLICY)


def _request(query: schemas.SearchQuery, service: Service) -> Request:
    return Request(
        query.q,
        query.locale,
        filters=tuple(query.filter),
        parameters=_parameters(query.param),
        deadline=service.deadline(),
        verbatim=query.verbatim,
        history=tuple(query.history),
    )


def _judged(text: str, filters: Sequence[str], locale: str, parameters: Sequence[str]) -> JudgedQuery:
    conditions = [str(parse_filter(condition)) for condition in filters]
    return JudgedQuery.of_text(text, locale.lower(), conditions, parameters=_parameters(parameters))


def _parameters(pairs: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair.


def _cause(route: str, problem: Any) -> str:
    place, *path = problem["loc"]
    if place == "body" and not path:
        return "The body must be a JSON object, sent with `Content-Type: application/json`."
    if place == "query" and problem["type"] == "extra_forbidden":
        known = schemas.SuggestQuery if route == "/suggest" else schemas.SearchQuery
        return f"{path[0]}: no such parameter. There are: {', '.join(known.model_fields)}"
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, path))}: {message}" if path else message


def _explain(request: Any, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(
            422, _encodable("; ".join(_cause(request.url.path, problem) for problem in error.errors()[:5]))
        )
    if isinstance(error, UsageError | OutOfTimeError):
        return refusal(400 if isinstance(error, UsageError) else 503, _encodable(str(error)))
    # The cause may name the cluster's address and users, which are not the caller's business.
    log.warning("%s", for_the_log(error))
    if getattr(error, "status", None) == 400:
        return refusal(400, "Elasticsearch refused this search. The service's log has the cause.")
    return refusal(503, "The request failed. The service's log has the cause.")
