"""Getting a source's bytes, from a URL or a path."""

from pathlib import Path
from tempfile import SpooledTemporaryFile

from bestbefore.core.documents import glimpse
from bestbefore.core.download import AnswerSample, Download
from bestbefore.core.payload import MIB
from bestbefore.core.text import declared_encoding
from bestbefore.errors import FetchError
from bestbefore.http.client import save
from bestbefore.http.transfer import check_size, error_text
from bestbefore.runner.context import Run


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


async def download(
    place: str,
    folder: Path,
    declared_headers: dict[str, str],
    run: Run,
    *,
    encoding: str | None = None,
    is_conditional: bool = True,
) -> Download:
    """Return the content of a URL, or of a path that starts from `folder`.

    Variables in the place and the headers are filled in first. `encoding` overrides what the
    source declares.
    """
    place = run.secrets.expand(place)
    if not is_url(place):
        found = _open(folder / Path(place).expanduser())
        found.remarks, run.sample = run.remarks, AnswerSample.of(found.file)
        found.encoding = encoding or declared_encoding(run.sample.start, "")
        return found
    headers = {name: run.secrets.expand(value, name) for name, value in declared_headers.items()}
    file = SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
    try:
        validators = run.conditional.headers((place, headers)) if is_conditional else {}
        response = await save(run.http, place, file, validators | headers)
        if validators and run.conditional.is_about_another(response.status_code, str(response.url)):
            response = await save(run.http, place, file, headers)
        if is_conditional:
            run.conditional.take(response.status_code, response.headers, str(response.url))
        run.sample = AnswerSample.of(file, response.status_code, response.headers)
        if response.status_code == 202:
            said = glimpse(error_text(file))
            raise FetchError(f"HTTP 202: the source took the request, but has no answer yet{said}")
        if response.status_code in (204, 205) or not response.is_success:
            raise FetchError(f"HTTP {response.status_code} came with no content")
    except BaseException:
        file.close()
        raise
    content_type = response.headers.get("content-type", "")
    encoding = encoding or declared_encoding(run.sample.start, content_type)
    return Download(file, content_type, response.headers, run.remarks, encoding)


def _open(path: Path) -> Download:
    try:
        if path.exists() and not path.is_file():
            raise FetchError(f"{path} is not a regular file")
        check_size(path.stat().st_size)
        return Download(path.open("rb"))
    except OSError as error:
        raise FetchError(f"{path} cannot be read: {error.strerror}") from None
