"""`command`: a program whose output is JSON. No shell reads its arguments."""

import os
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any, ClassVar

from bestbefore.data.dataset import Dataset
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import AnswerSample, Download
from bestbefore.runtime.encoding import encoding_setting
from bestbefore.runtime.exits import TAIL_BYTES, failure_of, how_it_ended
from bestbefore.sources.json import JSON_SETTINGS, JsonReader
from bestbefore.sources.source import Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run


class CommandSource(LoadedSource):
    settings: ClassVar[Checks] = {"encoding": encoding_setting, **JSON_SETTINGS}

    def place(self, value: object) -> list[str]:
        if not (isinstance(value, list) and value and all(isinstance(a, str) for a in value)):
            example = '["python", "export.py"]'
            raise ConfigError(f"it must be a list, such as {example}: no shell is used")
        return value

    async def load(self, place: list[str], run: "Run") -> Dataset:
        from tempfile import TemporaryFile

        arguments = run.secrets.expand_arguments(place)
        run.secrets.note_inherited(os.environ)
        with TemporaryFile() as output, TemporaryFile() as errors:
            if status := await self._execute(arguments, output, errors, run.http.seconds):
                errors.seek(max(errors.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
                raise FetchError(failure_of(place[0], how_it_ended(status), errors.read()))
            run.sample = AnswerSample.of(output)
            found = Download(output, remarks=run.remarks, encoding=self.given.get("encoding"))
            return await run.in_thread(self._dataset, place[0], found)

    def _dataset(self, program: str, found: Download) -> Dataset:
        """A program that succeeds and prints no JSON may be a job that has loaded data."""
        reader = JsonReader(self)
        try:
            if not isinstance(document := reader.parse(found), list | dict):
                raise FetchError("the answer is no JSON list or object")
        except FetchError as error:
            wrapped = f"bestbefore exec {self.seed.name} -- {program} …"
            hint = f"to watch a job, use `{wrapped}` and a seed without `command`"
            error.args = (f"{program} exited with 0 and printed no usable JSON ({hint}): {error}",)
            error.waits_for_its_turn = True
            raise
        return reader.dataset_of(document)

    def stored_dataset(self, data: Any) -> Dataset:
        return JsonReader(self).dataset_of(data)

    async def _execute(
        self, arguments: list[str], output: IO[bytes], errors: IO[bytes], seconds: float
    ) -> int:
        """Run the program and return its exit status. However that ends, so do its children."""
        import asyncio

        from bestbefore.fetch.transfer import check_size
        from bestbefore.runtime.processes import supervised

        with ExitStack() as stack:
            try:
                started = supervised(arguments, self.seed.origin.folder, output, errors, seconds)
                process = stack.enter_context(started)
            except (OSError, ValueError) as error:
                raise ConfigError(f"it cannot be started: {error}", setting="command") from None
            while True:
                status = process.poll()
                check_size(max(os.fstat(file.fileno()).st_size for file in (output, errors)))
                if status is not None:
                    return status
                await asyncio.sleep(0.02)
