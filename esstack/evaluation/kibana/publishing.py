"""Shows a results folder in Kibana. Each folder has its own two indices and its own dashboard."""

from pathlib import Path

from esstack.core.errors import UsageError
from esstack.core.files import fingerprint, locked
from esstack.core.progress import log
from esstack.core.settings.sections import ClusterSettings
from esstack.evaluation.kibana.client import Kibana
from esstack.evaluation.kibana.documents import check_ours, query_documents, replace_index, stage_documents
from esstack.evaluation.kibana.objects import saved_objects
from esstack.evaluation.results_folder import SavedResults
from esstack.index.builds import PREFIX, describe_indices
from esstack.index.connection import connect
from esstack.index.requests import Json

NO_KIBANA = (
    "The local server has no Kibana. docker/compose.yaml runs Elasticsearch with one (see docs/kibana.md); "
    "or set ESSTACK_URL and ESSTACK_KIBANA_URL to a cluster of your own."
)


def publish(results: Path, settings: ClusterSettings, index: str | None = None) -> Json:
    if settings.uses_local_server:
        if settings.kibana_url == ClusterSettings.model_fields["kibana_url"].default:
            raise UsageError(NO_KIBANA)
        log.warning("%s The dashboard stays empty unless that Kibana can read the local server.", NO_KIBANA)
    saved, folder = SavedResults(results), results.resolve()
    products, record = saved.summary["protocol"]["index"], saved.summary["record"]
    if index not in (None, products):
        raise UsageError(f"{results} holds results for '{products}', not '{index}'. Name another folder.")
    documents = {"queries": query_documents(saved), "stages": stage_documents(saved)}
    key = fingerprint(folder)
    indices = {kind: f"{PREFIX}.kibana-{key}-{kind}" for kind in documents}

    client = connect(settings)
    kibana = Kibana(settings, None if settings.uses_local_server else client._headers.get("authorization"))
    if not describe_indices(client, products):
        log.warning("There is no index '%s' at %s, so its data view is empty.", products, client.address)
    kibana.check()
    with locked(settings.home / "locks" / f".kibana-{key}.lock", f"sending {results} to Kibana"):
        for name in indices.values():
            check_ours(client, name)
        for kind, name in indices.items():
            replace_index(client, name, kind, documents[kind])

    hidden = ["vector", "terms.*", "hash"] if "recipe" in record else [record["settings"]["vector_field"]]
    # Ids are unique across spaces: a second space would be given random ones.
    prefix, label = f"esstack-{fingerprint([key, kibana.space])}", f"esstack {products} ({folder.name})"
    objects = saved_objects(prefix, label, {"products": products, **indices}, [*filter(None, hidden)])
    return {
        "dashboard": kibana.install(objects),
        "index": products,
        "indices": indices,
        "documents": {kind: len(rows) for kind, rows in documents.items()},
    }
