"""Requests to one cluster: TLS, credentials, retries, and errors that name their cause."""

import os
import ssl
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import msgspec

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.settings.opensearch import PASSWORD_VARIABLE, USER_VARIABLE, check_address

PAUSES = (0.1, 0.5, 1.5)  # seconds before each further attempt
BULK_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15, 30)  # nobody waits for an answer, and giving up loses a build
_BUSY = (429, 502, 503, 504)
_BULK_BYTES = 5 << 20  # Amazon's smallest nodes take 10 MiB
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Refused(PipelineError):
    """The server answered with an error. `kinds` are OpenSearch's names for it and for its causes."""

    def __init__(self, message: str, status: int = 0, kinds: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.status, self.kinds = status, kinds


class Client:
    def __init__(self, settings: Settings) -> None:
        try:
            check_address(settings.index)
        except ValueError as error:
            raise UsageError(f"{settings.file}: {error}") from None
        self._settings, self._url = settings, urlsplit(settings.index)
        self.name = f"OpenSearch at {settings.index}"

    def request(self, method: str, path: str, body: object = None, pauses: Iterable[float] = PAUSES) -> Any:
        """Tries again after each pause while the server is busy or away. Give none unless that is harmless."""
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        for pause in pauses:
            try:
                return self._send(method, path, data)
            except Refused as error:
                if error.status not in _BUSY:
                    raise
            except _Away:
                pass
            time.sleep(pause)
        return self._send(method, path, data)

    def bulk(self, index: str, actions: Iterable[bytes]) -> int:
        """Carries out every action or raises, and returns their number."""
        done = 0
        for group in _groups(actions):
            self._bulk(index, group)
            done += len(group)
        return done

    def _bulk(self, index: str, actions: list[bytes]) -> None:
        path, pauses = f"/{index}/_bulk?filter_path=items.*.status,items.*.error,items.*._id", list(BULK_PAUSES)
        while actions:
            items = self.request("POST", path, b"".join(actions), BULK_PAUSES)["items"]
            results = zip(actions, (result for item in items for result in item.values()), strict=True)
            failed = [(action, result) for action, result in results if "error" in result]
            for _, result in failed:
                if result["status"] not in _BUSY or not pauses:
                    # Kinds alone: the server's reason may quote the document.
                    kinds = ", ".join(dict.fromkeys(cause["type"] for cause in _causes(result["error"])))
                    raise PipelineError(
                        f"{self.name} did not take the chunk {result.get('_id')} into {index} "
                        f"({result['status']}: {kinds}). Nothing was released. See the cluster's log, then run again."
                    )
            if actions := [action for action, _ in failed]:
                time.sleep(pauses.pop(0))

    def _send(self, method: str, path: str, data: bytes | None) -> Any:
        from opensearchpy import exceptions

        route, _, query = path.partition("?")
        parameters = dict(pair.split("=") for pair in query.split("&") if pair)
        try:
            status, _, text = self._connection.perform_request(method, route, parameters, data, ignore=range(300, 600))
        except exceptions.SSLError as error:
            raise PipelineError(
                f"{self.name} has no TLS that can be trusted: {error.info}. "
                "If a private authority signed its certificate, name its file as `ca_certs` in [opensearch]."
            ) from None
        except exceptions.ConnectionTimeout:
            raise PipelineError(
                f"{self.name} did not answer within {self._settings.opensearch.timeout_seconds:g} s. "
                "Check its load, or raise `timeout_seconds` in [opensearch]."
            ) from None
        except exceptions.ConnectionError as error:
            cause = getattr(getattr(error.info, "__cause__", None), "strerror", None) or error.info
            raise _Away(f"{self.name} cannot be reached: {cause}. Check `index`, and that it runs.") from None
        try:
            answer = msgspec.json.decode(text)
        except msgspec.DecodeError:
            answer = None
        if status < 300 and isinstance(answer, dict):
            return answer
        raise self._refusal(f"{method} {route}", status, answer)

    def _refusal(self, request: str, status: int, answer: Any) -> Refused:
        error = (answer.get("error") or answer.get("message")) if isinstance(answer, dict) else None
        causes = list(_causes(error))
        reason = "; ".join(dict.fromkeys(str(cause.get("reason") or cause["type"]) for cause in causes)) or error
        if status == 401:
            advice = f"Set {USER_VARIABLE} and {PASSWORD_VARIABLE} to a valid login, or `aws_region` in [opensearch]."
        elif status == 403 and not any(cause["type"] == "cluster_block_exception" for cause in causes):
            advice = "Check the credentials, and their role's permissions."
        elif causes or status in _BUSY or status >= 500:
            advice = "Check the cluster's health and log, then try again."
        else:
            advice = "Check that `index` is the address of OpenSearch itself."
        said = f": {str(reason)[:500]}" if reason else ""
        kinds = frozenset(cause["type"] for cause in causes)
        return Refused(f"{self.name} answered {request} with {status}{said}. {advice}", status, kinds)

    @cached_property
    def _connection(self) -> Any:
        from opensearchpy import Urllib3HttpConnection

        options, secure = self._settings.opensearch, self._url.scheme == "https"
        return Urllib3HttpConnection(
            host=self._url.hostname or "",
            port=self._url.port or (443 if secure else 80),
            url_prefix=self._url.path,
            use_ssl=secure,
            ssl_context=self._trust() if secure else None,
            http_auth=self._credentials(),
            timeout=options.timeout_seconds,
            pool_maxsize=32,
        )

    def _trust(self) -> ssl.SSLContext:
        given = self._settings.opensearch.ca_certs
        file = self._settings.resolve(given) if given else None
        try:
            return ssl.create_default_context(cafile=file)
        except OSError as error:
            raise UsageError(f"`ca_certs` in [opensearch] must name a PEM file: {file}: {error.strerror}.") from None

    def _credentials(self) -> Any:
        if region := self._settings.opensearch.aws_region:
            return _signer(region)
        user, password = os.environ.get(USER_VARIABLE), os.environ.get(PASSWORD_VARIABLE)
        if not (user or password):
            return None
        if not (user and password):
            raise UsageError(f"Set both {USER_VARIABLE} and {PASSWORD_VARIABLE}, or neither.")
        if self._url.scheme != "https" and self._url.hostname not in _LOOPBACK:
            raise UsageError(f"{PASSWORD_VARIABLE} would travel unencrypted. Use https:// in `index`.")
        # The library encodes as Latin-1, and the server decodes as UTF-8.
        return f"{user}:{password}".encode().decode("latin-1")


class _Away(PipelineError):
    """No answer came."""


def _signer(region: str) -> Any:
    import boto3
    from botocore.exceptions import BotoCoreError
    from opensearchpy import Urllib3AWSV4SignerAuth

    try:
        credentials = boto3.Session().get_credentials()
    except BotoCoreError as error:
        raise UsageError(f"`aws_region` in [opensearch] needs AWS credentials: {error}.") from None
    if not credentials:
        raise UsageError(
            "`aws_region` in [opensearch] needs AWS credentials. Set AWS_PROFILE, or the AWS key variables."
        )
    return Urllib3AWSV4SignerAuth(credentials, region, "es")


def _causes(error: Any) -> Iterator[dict[str, Any]]:
    if isinstance(error, dict) and "type" in error:
        yield error
        for inner in (error.get("caused_by"), *error.get("root_cause", ())):
            yield from _causes(inner)


def _groups(actions: Iterable[bytes]) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size = 0
    for action in actions:
        if group and size + len(action) > _BULK_BYTES:
            yield group
            group, size = [], 0
        group.append(action)
        size += len(action)
    if group:
        yield group
