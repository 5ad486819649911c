"""The line of requirements.txt that installs this same Weir."""

import json
from importlib.metadata import distribution
from urllib.parse import urlsplit

_DISTRIBUTION = "weir-cdk"


def own_requirement() -> str | None:
    """None if the installer did not record its source: a bare name could fetch a stranger's."""
    if not (recorded := distribution(_DISTRIBUTION).read_text("direct_url.json")):
        return None
    source = json.loads(recorded)
    url = _without_credentials(source["url"])
    if vcs := source.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # pip 23 wants a host after `git+`
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := source.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{_DISTRIBUTION} @ {url}"


def _without_credentials(url: str) -> str:
    """A token may be the user, the password or the query. Over SSH, a user is no secret."""
    scheme, location, path, _, _ = urlsplit(url)
    login, at, host = location.rpartition("@")
    user = login.partition(":")[0] + at if scheme == "ssh" else ""
    return f"{scheme}://{user}{host}{path}"
