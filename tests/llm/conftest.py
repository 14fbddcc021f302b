import pytest

from esstack.core.settings import Settings
from tests.support.llm_servers import KEY, MODEL, MockAnthropic, MockOllama, MockOpenAi
from tests.support.llm_stage import llm_stage

MOCKS = {mock.kind: mock for mock in (MockAnthropic, MockOllama, MockOpenAi)}


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "OPENAI_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.delenv(name, raising=False)
    for kind in MOCKS:
        monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)


@pytest.fixture(params=list(MOCKS))
def server(request):
    mock = MOCKS[request.param]()
    yield mock
    mock.close()


@pytest.fixture
def open_stage(server, tmp_path):
    def open_stage(model=MODEL, **settings):
        usual = {
            "home": tmp_path,
            "llm": f"{server.kind}:{model}",
            "llm_url": server.url,
            "llm_method": "listwise",
        }
        return llm_stage(Settings(**usual | settings))

    return open_stage
