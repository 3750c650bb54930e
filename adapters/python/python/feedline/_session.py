"""A loader's threads and processes, apart from the loader, so that dropping it ends them."""

from typing import Any

from . import _native
from ._stage import Stage


class Session:
    """Where a pipeline is: in a run, or at a state from which the next run starts."""

    def __init__(self, pipeline: _native.Pipeline, stage: Stage | None, first_step: int) -> None:
        self.pipeline, self._stage, self._first_step = pipeline, stage, first_step
        self.run: _native.Run | None = None
        self.saved: str | None = None
        # A batch that is on its way to a device, or the error that came in its place.
        self.ahead: list[Any] = []
        # A batch that could not be logged. The run cannot close until its log is written.
        self.undelivered: list[Any] = []

    def started(self) -> _native.Run:
        if self.run is None:
            if self._stage:
                self._stage.start()
            self.run = self.pipeline.start(self.saved)
        return self.run

    def step(self) -> int:
        if self.run:
            return self.run.step()
        return _native.step_of(self.saved) if self.saved else self._first_step

    def state(self) -> str:
        if self.run is None and (self.saved or self._first_step == 0):
            return self.saved or self.pipeline.first_state()
        return self.started().state()

    def move_to(self, state: str | None) -> None:
        """Ends the run. The next starts at `state`, or with none at the first step."""
        run, self.run, self.saved = self.run, None, state
        self.ahead, self.undelivered = [], []
        if run:
            run.close()

    def close(self) -> None:
        # The workers go first, since threads wait for them.
        if self._stage:
            self._stage.stop()
        self.move_to(self.saved)
        if self._stage:
            self._stage.disconnect()
