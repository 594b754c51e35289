"""What a simulation can raise, beyond the server's refusals."""

from ...domain.errors import SealbookError


class HueEnvironmentError(SealbookError):
    """A call about a world failed. Its message holds nothing of the answer, so it can be logged."""

    def __init__(self, message: str, status: int | None, reason: str) -> None:
        super().__init__(message)
        self.status: int | None = status  # pyright: ignore[reportIncompatibleVariableOverride]
        """None where no answer came."""
        self.reason = reason
        """The server's own words."""

    @property
    def is_refusal(self) -> bool:
        """Whether it is certain that nothing was done."""
        return self.status is not None and 400 <= self.status < 500 and self.status != 408


class Cancelled(SealbookError):
    """The simulation's signal is set. Tools raise it, and a target may."""


class CheckpointError(SealbookError):
    """The checkpoint directory is in use, is damaged, or holds another unfinished simulation."""


class _AboutExecution(SealbookError):
    _words = ""

    def __init__(self, execution_id: str) -> None:
        super().__init__(execution_id)
        self.execution_id = execution_id

    def __str__(self) -> str:
        advice = (
            "The target is not called again. Inspect the execution and its side effects; "
            f"retry_uncertain=[{self.execution_id!r}] then authorizes a new attempt"
        )
        return f"execution {self.execution_id}: {self._words.format(advice=advice)}"


class UncertainExecutionError(_AboutExecution):
    _words = "the target may have run, and its outcome is not saved. {advice}"


class TargetOutcomeUncertainError(_AboutExecution):
    _words = "the server did not confirm what became of its world or its preflight. {advice}"


class OutcomeSerializationError(_AboutExecution):
    _words = "the target ran, but returned something that is not JSON. {advice}"


class TraceExportError(_AboutExecution):
    _words = "its outcome is saved, but the server did not take its trace. Run again to resume"
