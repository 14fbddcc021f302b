"""Kibana's HTTP API."""

import json
from collections.abc import Sequence
from typing import Any

import httpx

from esstack.core.errors import ServerError, UsageError
from esstack.core.settings.sections import ClusterSettings
from esstack.index.requests import Json

CHECK_ADDRESS = "Set --kibana-url or ESSTACK_KIBANA_URL to the address that opens Kibana, up to `/app`."
FIXES = {
    401: "It is sent the cluster's login: check ESSTACK_USERNAME and ESSTACK_PASSWORD, or ESSTACK_API_KEY.",
    403: "In this space, grant the login `All` on Saved Objects Management.",
    404: CHECK_ADDRESS,
}


class Kibana:
    def __init__(self, settings: ClusterSettings, authorization: str | None) -> None:
        self.address, self.space = _checked(settings.kibana_url), settings.kibana_space
        self.root = self.address if self.space == "default" else f"{self.address}/s/{self.space}"
        self._headers = {"kbn-xsrf": "true"} | ({"authorization": authorization} if authorization else {})
        self._timeout = settings.request_timeout
        self._trust = httpx.create_ssl_context()  # Kibana often has a public certificate, unlike its cluster.
        if settings.ca_cert and self.address.startswith("https:"):
            try:
                self._trust.load_verify_locations(settings.ca_cert)
            except OSError as error:
                raise UsageError(f"Cannot read ca_cert, {settings.ca_cert}, as PEM: {error}") from None

    def check(self) -> None:
        self._call("GET", f"{self.address}/api/status", "status")
        if self.root != self.address:  # An import would not notice that the space is missing.
            fix = f"There is no space '{self.space}'. Create it in Stack Management, or give another id to --space."
            self._call("GET", f"{self.address}/api/spaces/space/{self.space}", "id", FIXES | {404: fix})

    def install(self, objects: Sequence[Json]) -> str:
        """Returns the URL of the dashboard among them."""
        file = "esstack.ndjson", "\n".join(map(json.dumps, objects)).encode(), "application/ndjson"
        url = f"{self.root}/api/saved_objects/_import?overwrite=true"
        reply = self._call("POST", url, "success", files={"file": file})
        if not reply["success"]:
            failures = "; ".join(
                f"{failed['type']} {failed['id']}: {failed['error'].get('message') or failed['error']['type']}"
                for failed in reply.get("errors", ())
            )
            raise ServerError(
                f"Kibana did not import everything ({failures[:600]}). Check that it is 8.19 or 9.x, delete those "
                "objects under Stack Management > Saved Objects, and run this again."
            )
        (dashboard,) = (done for done in reply["successResults"] if done["type"] == "dashboard")
        return f"{self.root}/app/dashboards#/view/{dashboard.get('destinationId', dashboard['id'])}"

    def _call(self, method: str, url: str, key: str, fixes: dict[int, str] = FIXES, **body: Any) -> Json:
        """`key` is in every good reply. The login goes to this address alone: by no redirect and no proxy."""
        try:
            reply = httpx.request(
                method, url, headers=self._headers, verify=self._trust, timeout=self._timeout,
                follow_redirects=False, trust_env=False, **body,
            )  # fmt: skip
        except httpx.RequestError as error:
            fix = f"Check that it runs. {CHECK_ADDRESS}"
            if isinstance(error, httpx.ReadTimeout):
                fix = "It did not answer in time: check its load, or raise ESSTACK_REQUEST_TIMEOUT."
            elif "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "Its certificate is not trusted: check the host name, and add its signer to ESSTACK_CA_CERT."
            raise ServerError(f"Cannot reach Kibana at {self.address}. {fix}") from None
        status = reply.status_code
        if reply.is_redirect:
            raise ServerError(f"{self.address} redirects ({status}), which is not followed. {CHECK_ADDRESS}")
        try:
            answer = dict(reply.json())
        except (ValueError, TypeError):
            answer = {}
        if reply.is_error:
            reason = " ".join(str(answer.get("message", reply.reason_phrase)).split())[:300]
            fix = fixes.get(
                status, "If it is starting, wait; else see its log." if status >= 500 else CHECK_ADDRESS
            )
            raise ServerError(f"Kibana at {self.address} refused the request ({status}): {reason}. {fix}")
        if key not in answer:
            raise ServerError(f"{self.address} does not answer as Kibana does. {CHECK_ADDRESS}")
        return answer


def _checked(address: str) -> str:
    """The message does not repeat the address, which may hold a password."""
    try:
        url = httpx.URL(address.strip())
        if url.scheme not in ("http", "https") or not url.host or any(sign in address for sign in "@?#"):
            raise ValueError
    except (ValueError, httpx.InvalidURL):
        raise UsageError(
            "The Kibana URL must look like https://host:5601, with no login, `?` or `#`."
        ) from None
    return str(url).rstrip("/")
