import time

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.server.auth import Authenticator
from knowledge_pipeline.server.callers import Refused
from tests.project import Project
from tests.server.harness import KEYS, MAIN, TokenIssuer, said, serving

SALARY = {"hr/salary.md"}


def test_principals_come_from_the_key(site):
    assert site.paths("zirconium", "hr") == SALARY
    assert not site.paths("zirconium", "staff")
    assert not site.paths("zirconium", "ops")


def test_principals_come_from_the_token_and_deny_beats_allow(site, issuer):
    assert site.paths("zirconium", issuer.token(groups=["hr"])) == SALARY
    assert site.paths("zirconium", issuer.token(groups="hr")) == SALARY
    assert not site.paths("zirconium", issuer.token())
    assert not site.paths("zirconium", issuer.token(groups=["hr"], sub="kim"))
    me = site.get("/v1/me", issuer.token(groups=["인사"], realm={"roles": ["admin"]})).json()
    assert (me["principals"], me["operator"]) == (["user:lee", "group:인사", "role:admin"], True)


@pytest.fixture(scope="module")
def default_claims(tmp_path_factory, issuer):
    """A server that maps claims as it does by default, with one document for each way of naming a group."""
    project = Project(tmp_path_factory.mktemp("claims") / "project")
    project.configure(more=issuer.table('operators = ["group:hr"]\nevents = { docs = ["group:hr"] }'))
    for name, access in {
        "not-hr": {"deny": ["group:hr"]},
        "not-top-hr": {"deny": ["group:/top/hr"]},
        "only-hr": {"allow": ["group:hr"]},
    }.items():
        project.write(name + ".md", f"The valve that is marked {name}.")
        project.sidecar(name + ".md", **access)
    project.sync()
    with serving(project) as running:
        yield running


@pytest.mark.parametrize(
    ("claims", "readable"),
    [
        ({"groups": ["hr"], "hasgroups": True}, {"not-top-hr.md", "only-hr.md"}),
        ({"groups": ["/hrm", "top/hr"]}, {"not-hr.md", "not-top-hr.md"}),
        ({"cognito:groups": ["hr"]}, {"not-top-hr.md"}),
        ({"groups": ["/hr"]}, {"not-top-hr.md"}),
        ({"groups": ["/hr/child"]}, {"not-top-hr.md"}),
        ({"groups": ["/top/hr"]}, set()),
        ({"groups": ["/top/hr/child"]}, set()),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_deny_catches_a_group_however_the_issuer_spells_it(default_claims, issuer, claims, readable):
    site, token = default_claims, issuer.token(**claims)
    assert site.paths("valve", token) == readable
    for hit in site.hits("valve", issuer.token()):
        cited = site.get(f"{MAIN}/citations/{hit['citation']['id']}", token)
        assert cited.status_code == (200 if hit["path"] in readable else 404)


@pytest.mark.parametrize("claims", [{"cognito:groups": ["hr"]}, {"groups": ["/hr"]}], ids=str)
def test_another_spelling_of_a_group_grants_nothing(default_claims, issuer, claims):
    identify = Authenticator(default_claims.project.run().settings).identify
    member, other = identify(issuer.token(groups=["hr"])), identify(issuer.token(**claims))
    assert (member.operator, member.events) == (True, ("docs",))
    assert (other.operator, other.metrics, other.events) == (False, False, ())
    assert other.shown_principals == ("user:lee", *(f"group:{name}" for name in claims.get("groups", ())))


def test_every_route_but_the_probes_needs_credentials(site):
    routes = [(method, path) for path, own in site.get("/openapi.json").json()["paths"].items() for method in own]
    for who in (None, KEYS["hr"][:-1], "a.b.c"):
        answers = {path: site.request(method, path.replace("{collection}", "main"), who) for method, path in routes}
        assert {path for path, answer in answers.items() if answer.status_code != 401} == {"/health", "/ready"}
    assert answers["/v1/me"].headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "wrong",
    [
        {"exp": 1_000_000},
        {"exp": None},
        {"nbf": 9_000_000_000},
        {"aud": "another"},
        {"aud": None},
        {"iss": "https://other.example.com"},
        {"sub": None},
        {"org": None},
        {"org": ["default", "rival"]},
        {"groups": [{"name": "hr"}]},
        {"_claim_names": {"groups": "elsewhere"}},
        {"hasgroups": True},
        {"hasgroups": "true", "groups": []},
        {"algorithm": "none"},
        {"algorithm": "PS256"},
        {"algorithm": "HS256", "key": "a shared secret of a good enough length"},
    ],
    ids=str,
)
def test_a_token_that_is_wrong_in_one_way_is_refused(site, issuer, wrong):
    assert site.search("valve", issuer.token(**wrong)).status_code == 401


def test_a_token_that_another_key_signed_is_refused(site, issuer):
    other = rsa.generate_private_key(65537, 2048)
    assert {site.search("valve", issuer.token(key=other, kid=kid)).status_code for kid in ("first", "other")} == {401}


def test_a_foreign_collection_looks_like_an_unknown_one(site, issuer):
    for who in ("rival", issuer.token(org="rival", groups=["hr"])):
        assert site.get("/v1/me", who).json()["collections"] == ["theirs"]
        for method, tail in (("POST", "search"), ("GET", "status"), ("GET", "releases"), ("GET", "documents/x")):
            foreign, unknown = (said(site.request(method, f"/v1/collections/{n}/{tail}", who)) for n in ("main", "no"))
            assert foreign == unknown
            assert foreign[0] == 404
    citation = site.hits("valve", "staff")[0]["citation"]["id"]
    assert site.get(f"/v1/collections/theirs/citations/{citation}", "rival").status_code == 404
    assert site.get("/v1/me", issuer.token(org="nobody")).json()["collections"] == []


def test_another_tenants_source_is_neither_searched_nor_suggested(site):
    assert site.paths("valve", "staff", sources=["docs"]) == {"manuals/alarms.md"}
    foreign, unknown = (site.search("molybdenum", "staff", sources=[name]) for name in ("theirs", "theirz"))
    assert foreign.status_code == unknown.status_code == 200
    assert foreign.json() == unknown.json()
    assert foreign.json()["hits"] == []


def test_only_an_operator_reads_as_another_and_it_is_logged(site, caplog):
    caplog.set_level("INFO", "knowledge_pipeline.server")
    assert site.paths("zirconium", "ops", {"as": "group:hr"}) == SALARY
    assert "'ops' reads main as ['group:hr']" in caplog.text
    assert not site.paths("zirconium", "ops", {"as": ["group:hr", "user:kim"]})
    assert site.search("zirconium", "staff", {"as": "group:hr"}).status_code == 403
    assert {site.get(f"{MAIN}/{tail}", "hr").status_code for tail in ("status", "releases")} == {403}


def test_an_issuer_may_be_down_for_a_while_and_may_add_a_key(project, monkeypatch):
    issuer, clock, ahead = TokenIssuer(), time.monotonic, 0
    monkeypatch.setattr(time, "monotonic", lambda: clock() + ahead)
    project.configure(more=issuer.table())
    identify = Authenticator(project.run().settings).identify
    try:
        issuer.working = False
        for _ in range(3):
            with pytest.raises(Refused, match="keys cannot be read"):
                identify(issuer.token())
        assert issuer.fetches == 1
        issuer.working, ahead = True, 60
        assert identify(issuer.token()).principals == ("user:lee",)
        issuer.add_key("second")
        ahead = 120
        assert identify(issuer.token(kid="second")).tenant == "default"
    finally:
        issuer.close()


JWT = '[server.jwt.a]\nissuer = "i"\naudience = "a"\njwks_url = "https://127.0.0.1:1/keys"\n'


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[server.keys.a]\nenv = "KEY_UNSET"', "at least 24"),
        ('[server.keys.a]\nenv = "KEY_SHORT"', "at least 24"),
        ('[server.keys.a]\nenv = "KEY"\n[server.keys.b]\nenv = "KEY"', "the same key"),
        ('[server.keys.a]\nenv = "KEY"\ntenant = "defualt"', "Did you mean 'default'"),
        ('[server.keys.a]\nenv = "KEY"\nevents = ["doc"]', "Did you mean 'docs'"),
        ('[server.keys.a]\nenv = "KEY"\n[collections.b]\ntenant = "b"', "needs `tenant`"),
        (JWT.replace("https://127.0.0.1:1", "http://login.example.com"), "https"),
        (JWT + 'algorithms = ["HS256"]', "HS256"),
        (JWT + 'audiense = "a"', "Did you mean 'audience'"),
    ],
)
def test_unsafe_settings_stop_the_server_from_starting(project, monkeypatch, table, message):
    monkeypatch.setenv("KEY", KEYS["hr"])
    monkeypatch.setenv("KEY_SHORT", "hunter2")
    project.configure(more=table)
    with pytest.raises(UsageError, match=message) as refusal:
        Authenticator(project.run().settings)
    assert "hunter2" not in str(refusal.value)
