import pytest

from bestbefore.dates.moments import to_ms
from bestbefore.probe import Probe
from bestbefore.runtime.secrets import Secrets
from tests.support import NOW


@pytest.fixture
def look(tmp_path):
    """What `probe` finds in the text of a table."""

    def finding(content, **given):
        (tmp_path / "it").write_bytes(content.encode() if isinstance(content, str) else content)
        probe = Probe(Secrets({}), None, tmp_path, to_ms(NOW))
        return probe.look(str(tmp_path / "it"), "table", given)

    return finding
