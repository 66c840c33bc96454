"""`command`: a program whose output is JSON. No shell reads its arguments."""

import os
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any, ClassVar

from bestbefore.data.dataset import Dataset
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import AnswerSample, Download
from bestbefore.runtime.encoding import encoding_setting
from bestbefore.runtime.logs import redact
from bestbefore.sources.json import JSON_SETTINGS, JsonReader
from bestbefore.sources.source import Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run

_STDERR_TAIL_BYTES = 20_000  # enough to hold its last two lines, which the message quotes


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
                how = f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
                errors.seek(max(errors.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES, 0))
                tail = errors.read().decode(errors="replace").replace("\r", "\n")
                said = [line for line in redact(tail).splitlines() if line.strip()][-2:]
                raise FetchError(f"{place[0]} {how}: {' '.join(said)}".removesuffix(": "))
            run.sample = AnswerSample.of(output)
            found = Download(output, remarks=run.remarks, encoding=self.given.get("encoding"))
            return await run.in_thread(JsonReader(self).dataset, found)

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
