"""The data folder: the journal and its key files, private to their owner."""

import fcntl
import os
import tempfile
import zlib
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...domain.errors import Unreadable
from ...domain.notes import Checkpoint, read_key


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

    @property
    def checkpoint(self) -> Path:
        """The latest one. It shows when an older journal has been put back beside it."""
        return self.path / "checkpoint"

    def owns(self, path: Path) -> bool:
        names = (
            self.journal,
            self.operator_key,
            self.signing_key,
            self.verifier_key,
            self.checkpoint,
        )
        bare = str(path.resolve()).removesuffix("-wal").removesuffix("-shm")
        return Path(bare) in [name.resolve() for name in names]

    def noted_checkpoint(self) -> Checkpoint | None:
        return read_checkpoint(self.checkpoint) if self.checkpoint.exists() else None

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


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        return Checkpoint.read(path.read_text("utf-8").strip() + "\n")


def read_verifier_key(path: Path) -> str:
    with reading(path):
        key = path.read_text("utf-8").strip()
        read_key(key)
        return key


@contextmanager
def reading(path: Path) -> Generator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, UnicodeError, Unreadable) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unreadable(f"cannot read {path}: {cause}") from None


def write_private(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


@contextmanager
def replacing(path: Path) -> Generator[Path]:
    """Gives a private file to fill. `path` is then whole and on disk, or as it was."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as drafts:
        draft = Path(drafts, path.name)
        draft.touch(mode=0o600)
        yield draft
        _sync(draft)
        draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
