"""Getting a source's bytes, from a URL or a path."""

from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import httpx2

from bestbefore.errors import FetchError
from bestbefore.fetch.answer import AnswerSample, Download
from bestbefore.fetch.formats import glimpse
from bestbefore.fetch.oauth import token_for
from bestbefore.fetch.request import Request
from bestbefore.fetch.run import Run
from bestbefore.fetch.transfer import check_size, error_text
from bestbefore.runtime.payload import MIB


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


async def first_answer(
    requests: list[Request], folder: Path, run: Run, encoding: str | None, is_conditional: bool
) -> tuple[Request, Download]:
    """Return the first request whose file is there, and its answer."""
    for request in requests[:-1]:
        if not is_url(request.place) and not (folder / Path(request.place).expanduser()).exists():
            continue
        try:
            return request, await answer_to(request, folder, run, encoding, is_conditional)
        except FetchError as error:
            if error.status not in (403, 404):  # S3 answers 403 unless listing is allowed
                raise
            run.log.info("%s; trying the day before", error)
    return requests[-1], await answer_to(requests[-1], folder, run, encoding, is_conditional)


async def answer_to(
    request: Request, folder: Path, run: Run, encoding: str | None, is_conditional: bool
) -> Download:
    """Return the content for one request. Only a plain GET is ever conditional."""
    place = request.place
    if not is_url(place):
        found = open_file(folder / Path(place).expanduser())
        found.remarks, run.sample = run.remarks, AnswerSample.of(found.file)
        found.encoding = encoding
        return found
    is_conditional = is_conditional and request.method == "GET" and request.body is None
    file = SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
    run.sample = None
    try:
        validators = run.conditional.headers((place, request.headers)) if is_conditional else {}
        response = await _send(request, validators, file, run)
        if validators and run.conditional.is_about_another(response.status_code, str(response.url)):
            response = await _send(request, {}, file, run)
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
    return Download(file, content_type, response.headers, run.remarks, encoding, str(response.url))


async def _send(
    request: Request, validators: dict[str, str], file: IO[bytes], run: Run
) -> httpx2.Response:
    """Send a request with its token, which is renewed once after a 401."""

    async def send(token: str | None) -> httpx2.Response:
        headers = validators | request.headers
        if token:
            headers = {n: v for n, v in headers.items() if n.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {token}"
        options = {"headers": headers, "content": request.content()}
        return await run.http.download(request.method, request.place, file, options)

    if request.oauth is None:
        return await send(None)
    now = run.now.timestamp()
    token = await token_for(request.oauth, run.http, run.secrets, now)
    try:
        return await send(token)
    except FetchError as error:
        if error.status != 401:
            raise
        run.log.info("%s; renewing the token", error)
    return await send(await token_for(request.oauth, run.http, run.secrets, now, refused=token))


def open_file(path: Path) -> Download:
    try:
        if path.exists() and not path.is_file():
            raise FetchError(f"{path} is not a regular file")
        check_size(path.stat().st_size)
        return Download(path.open("rb"))
    except OSError as error:
        raise FetchError(f"{path} cannot be read: {error.strerror}") from None
