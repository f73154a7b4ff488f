import pytest

from tests.project import ALARMS, HR_RULE, SALARY, TRAVEL, Project
from tests.server.harness import TokenIssuer, pdf, serving

MARKUP = '<img src="x" onerror="document.title=1"><script>document.title=1</script>'
PUMP = (
    ("Starting", "Open the inlet first, and wait until the housing is full before you switch the motor on."),
    ("Service", "Grease the impeller weekly, and look for drops of oil under the shaft while you do so."),
)
TABLES = """
[collections.theirs]
tenant = "rival"
[sources.theirs]
collection = "theirs"
uri = "theirs"
allow = ["everyone"]

[server]
max_request_bytes = 2000
max_event_bytes = 3000
[server.keys]
staff = { env = "KEY_staff", tenant = "default", principals = ["group:staff"] }
hr = { env = "KEY_hr", tenant = "default", principals = ["group:hr"] }
ops = { env = "KEY_ops", tenant = "default", operator = true }
scraper = { env = "KEY_scraper", tenant = "default", metrics = true }
cms = { env = "KEY_cms", tenant = "default", events = ["docs"] }
rival = { env = "KEY_rival", tenant = "rival", principals = ["group:hr"], operator = true }
"""
CLAIMS = """tenant_claim = "org"
principals = { sub = "user:", groups = "group:", "realm.roles" = "role:" }
operators = ["role:admin"]
events = { docs = ["role:publisher"] }
"""


@pytest.fixture(scope="session")
def issuer():
    issuer = TokenIssuer()
    yield issuer
    issuer.close()


@pytest.fixture(scope="session")
def site(tmp_path_factory, issuer):
    """Two tenants and two releases behind a server with authentication. Tests leave it as it is."""
    project = Project(tmp_path_factory.mktemp("site") / "project")
    project.configure(source=HR_RULE + 'deny = ["user:kim"]\n', more=TABLES + issuer.table(CLAIMS))
    (project.root / "theirs").mkdir()
    (project.root / "theirs/plan.md").write_text("# Plan\n\nThe rival's project is called molybdenum.\n")
    project.write("manuals/alarms.md", ALARMS)
    project.sidecar("manuals/alarms.md", tags=["safety"], url="https://wiki.example.com/alarms", fields={"line": 2})
    project.write("travel.md", TRAVEL)
    project.write("hr/salary.md", SALARY)
    project.write("notes.md", "# Notes\n\nOrder **gaskets** early. <!-- tungsten -->\n\n<!-- osmium -->\n\nKeep two.\n")
    project.write("점검.txt", "정기 점검\r\n\r\n배기 필터는 석 달마다 교체합니다.\r\n".encode("cp949"))
    project.write("markup.txt", f"Beware of this: {MARKUP}\n")
    project.sidecar("markup.txt", title=MARKUP, tags=[MARKUP], url="javascript:document.title=1")
    parts = "".join(f"| P-{n} | {name} | {n + 2} |\n" for n, name in enumerate("rod cap nut hub flange".split()))
    project.write("parts.md", f"# Parts\n\nCounted in June.\n\n| | Name | Stock |\n|---|---|---|\n{parts}")
    project.write("pump.pdf", pdf(*PUMP))
    project.write("hr/broken.docx", b"not a document")
    project.sync()
    project.write("travel.md", TRAVEL.replace("thirty", "ten"))
    project.sync()
    with serving(project) as running:
        yield running
