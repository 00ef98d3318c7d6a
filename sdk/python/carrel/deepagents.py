"""A backend for deepagents: `create_deep_agent(model, backend=CarrelSandbox(box))`."""

# The type checker runs without deepagents.
# mypy: disable-error-code="import-not-found, misc"

from __future__ import annotations

import errno
import json

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._modes import Asyncio, Blocking, finish
from .async_sandbox import AsyncSandbox
from .errors import FileError, InvalidRequestError, RefusedError
from .results import Result
from .sandbox import Sandbox

# The model wrote the command or the path, so the model is told of these. An exception would end the agent.
_BAD_INPUT = (FileError, InvalidRequestError, RefusedError)
_FILE_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EISDIR: "is_directory",
}


class CarrelSandbox(BaseSandbox):
    """Runs an agent's commands and file tools in a started sandbox, which stays the caller's to stop.

    Either kind of sandbox serves both `invoke` and `ainvoke`.
    timeout: the seconds that a command has, unless the model asks for others.
    max_output: the bytes of output to keep. The default is 1 MiB.
    """

    def __init__(self, box: Sandbox | AsyncSandbox, *, timeout: float = 120, max_output: int | None = None) -> None:
        self._box = box._twin if isinstance(box, Sandbox) else box
        self._blocking = self._box._in_mode(Blocking())
        self._timeout = timeout
        self._max_output = max_output

    @property
    def id(self) -> str:
        return self._box.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return finish(self._execute(self._blocking, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # The inherited method uses a thread, where a cancellation would not reach the command.
        return await self._execute(self._box._in_mode(Asyncio()), command, timeout)

    async def _execute(self, box: AsyncSandbox, command: str, timeout: int | None) -> ExecuteResponse:
        joined = f"exec 2>&1; {command}"
        try:
            result = await box.run(joined, timeout=timeout or self._timeout, max_output=self._max_output)
        except _BAD_INPUT as error:
            return ExecuteResponse(output=str(error), exit_code=126)
        # The shell reports a syntax error before it has joined the streams.
        output = result.stdout + result.stderr + _notes_for(result)
        return ExecuteResponse(output=output, exit_code=result.status, truncated=result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, data) for path, data in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, data: bytes) -> FileUploadResponse:
        try:
            finish(self._blocking.write_file(path, data))
        except _BAD_INPUT as error:
            return FileUploadResponse(path=path, error=_name_of(error))
        return FileUploadResponse(path=path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path=path, content=finish(self._blocking.read_file(path)))
        except _BAD_INPUT as error:
            return FileDownloadResponse(path=path, error=_name_of(error))


def _name_of(error: Exception) -> str:
    return _FILE_ERRORS.get(error.errno if isinstance(error, FileError) else None, "invalid_path")


def _notes_for(result: Result) -> str:
    """Tells a model what the sandbox did to a command that failed. deepagents parses the output of the others."""
    if result.status == 0:
        return ""
    notes = []
    for denial in result.denials[-10:]:
        refusal = f"The sandbox refused: {denial.kind} {json.dumps(denial.target)} ({denial.rule})."
        notes.append(f"{refusal} The user can allow it: {denial.remedy}" if denial.remedy else refusal)
    if result.reason not in ("exit", "signal", "refused"):
        notes.append(f"Killed by the sandbox: {result.reason}.")
    return "".join(f"\n[{note}]" for note in notes)
