"""TLS, logins and failures, through a proxy in front of the real server."""

import base64
import ipaddress
import re
from copy import replace
from datetime import UTC, datetime, timedelta

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from knowledge_pipeline.model.errors import PipelineError, UsageError
from tests.engines.rows import built, engine_of, row
from tests.project import Project
from tests.proxy import Answer, proxy_to


def certificate(file, address):
    """Signed by itself. The file holds the key too."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    signed = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    file.write_bytes(
        signed.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(file)


def serves(engine):
    """Makes every kind of request."""
    built(engine, [row("a", "one"), row("b", "둘")])
    engine.can_clone("g000001")
    index = built(engine, [row("a", "three")], "g000002", base="g000001", without=["a"])
    engine.drop("g000001")
    return engine.swap(None, "g000002") and index.count() == 2 and engine.generations() == ["g000002"]


def test_tls_is_verified(opensearch, engine_at, tmp_path):
    right, misnamed = certificate(tmp_path / "a.pem", "127.0.0.1"), certificate(tmp_path / "b.pem", "127.0.0.2")
    with proxy_to(opensearch, right) as proxy:
        with pytest.raises(PipelineError, match=r"CERTIFICATE_VERIFY_FAILED.*`ca_certs`"):
            engine_at(proxy.address).active()
        with pytest.raises(UsageError, match="PEM file"):
            engine_at(proxy.address, ca_certs="missing.pem").active()
        assert not proxy.requests
        assert serves(engine_at(proxy.address, ca_certs=right))
    with proxy_to(opensearch, misnamed) as proxy, pytest.raises(PipelineError, match="mismatch"):
        engine_at(proxy.address, ca_certs=misnamed).active()


def test_basic_auth_comes_from_the_environment(proxy, engine_at, monkeypatch):
    login = "Basic " + base64.b64encode("kim:비밀:p@ss".encode()).decode()
    proxy.rule = lambda request: None if request.headers.get("authorization") == login else Answer(401, b"Unauthorized")
    with pytest.raises(PipelineError, match=r"401\. Set KP_OPENSEARCH_USER"):
        engine_at(proxy.address).active()
    monkeypatch.setenv("KP_OPENSEARCH_USER", "kim")
    with pytest.raises(UsageError, match="Set both"):
        engine_at(proxy.address).active()
    monkeypatch.setenv("KP_OPENSEARCH_PASSWORD", "비밀:p@ss")
    assert serves(engine_at(proxy.address))
    monkeypatch.setattr("knowledge_pipeline.engines.opensearch.client._LOOPBACK", ())  # as if it were another machine
    with pytest.raises(UsageError, match="unencrypted"):
        engine_at(proxy.address).active()


def test_sigv4_signs_each_request_as_it_arrives(proxy, engine_at, monkeypatch):
    def check(request):
        sent = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", request.headers.get("authorization", ""))
        headers = {name: request.headers[name] for name in sent[1].split(";")}
        again = AWSRequest(request.method, f"http://{request.headers['host']}{request.path}", headers, request.body)
        again.context["timestamp"] = request.headers["x-amz-date"]
        signer = SigV4Auth(Credentials("test", "test"), "es", "ap-northeast-2")
        signature = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
        return None if signature == sent[2] else Answer.json(403, {"message": "The signature does not match"})

    proxy.rule = check
    assert serves(engine_at(proxy.address, aws_region="ap-northeast-2"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(PipelineError, match="403: The signature does not match"):
        engine_at(proxy.address, aws_region="ap-northeast-2").active()


def test_a_cluster_may_lie_under_a_path(proxy, engine_at):
    proxy.rule = lambda request: proxy.forward(replace(request, path=request.path.split("/search", 1)[1]))
    assert serves(engine_at(f"{proxy.address}/search/"))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(404, b"<html>Not found</html>"), "address of OpenSearch itself"),
        (Answer(200, b"<html>Sign in</html>"), "address of OpenSearch itself"),
        (Answer(302, headers=(("Location", "/login"),)), "with 302"),
        (Answer.json(500, {"error": {"type": "io_exception", "reason": "disk failed"}}), "500: disk failed"),
    ],
)
def test_a_wrong_answer_never_passes_for_an_empty_cluster(proxy, engine_at, answer, message):
    proxy.rule = lambda request: answer
    with pytest.raises(PipelineError, match=message):
        engine_at(proxy.address).active()


def test_a_server_that_is_down_is_named(opensearch, engine_at):
    with proxy_to(opensearch) as proxy:
        engine = engine_at(proxy.address)
    with pytest.raises(PipelineError, match=f"{proxy.address} cannot be reached: Connection refused"):
        engine.active()


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"index": "https://kim:hunter2@127.0.0.1:1"}, "KP_OPENSEARCH_PASSWORD"),
        ({"index": "https://127.0.0.1:hunter2"}, "no address"),
        ({"opensearch.prefix": "a*"}, "lower-case"),
    ],
)
def test_bad_settings_are_refused_and_no_password_is_repeated(tmp_path, top, message):
    with pytest.raises(UsageError, match=message) as error:
        engine_of(Project(tmp_path, **top))
    assert "hunter2" not in str(error.value)
