"""The data folder: the journal and its key files, private to their owner."""

import fcntl
import os
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...domain.errors import Unreadable


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "journal.db"

    @property
    def operator_key(self) -> Path:
        return self.path / "operator.key"

    @property
    def signing_key(self) -> Path:
        return self.path / "signing.key"

    @property
    def verifier_key(self) -> Path:
        return self.path / "signing.pub"

    def require_journal(self) -> None:
        if not self.journal.is_file():
            raise Unreadable(f"there is no journal in {self.path}; name its folder with --data")

    @contextmanager
    def setting_up(self) -> Generator[None]:
        """Creates the folder where needed, and keeps other processes from doing so at once."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise Unreadable(f"cannot use {self.path} as the data folder: {error}") from None
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            if not self.journal.exists():
                # A folder that holds other things is not ours to close. Its files still are.
                if not any(self.path.iterdir()):
                    self.path.chmod(0o700)
                self.journal.touch(mode=0o600)
            yield
        finally:
            os.close(handle)


def write_private(path: Path, text: str) -> None:
    """The file is whole and on disk, or not there."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
