"""What can go wrong between a strategy and its model. None of it is ever a wrong answer."""

from __future__ import annotations

from pytest_ttscale.core import TTScaleError


class ModelError(TTScaleError):
    """A call got no reply. `fatal` means that no later call can get one either."""

    def __init__(self, message: str, reason: str = "api", fatal: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.fatal = fatal

    def copy(self) -> ModelError:
        """The same error with no traceback, whose frames could show a key under --showlocals."""
        return ModelError(str(self), self.reason, self.fatal)


class ConfigError(TTScaleError):
    """An option, a profile or a strategy's parameter is not valid."""
