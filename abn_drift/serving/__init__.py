"""An MLServer runtime for both detectors. It needs the extra `serve`."""

from .runtime import ABNDriftRuntime

__all__ = ["ABNDriftRuntime"]
