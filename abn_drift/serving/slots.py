"""Keeps a model's feed and its state file across MLServer's reloads of the model and of its module.

MLServer loads the new model before it unloads the old, and either may get requests meanwhile. So
both use one slot, in which the new feed takes over from the old between two requests.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..atomic import PRIVATE_FOLDER, make_folder
from .feeds import ServedFeed
from .inputs import remove_leftovers
from .log import LOG

_SLOTS: dict[tuple[str, Path], Slot] = {}  # The open ones, by model name and state file.
_TICK = 0.25  # The seconds between two looks at `max_wait`, and so the most that a test is late.


class Slot:
    """Holds the lock on a model's state file, and the one thread that works on its feed.

    That thread takes requests in turn, so each image counts once and the server stays responsive.
    Get a slot from `enter`, and `leave` it once for each time.

    Attributes
    ----------
    feed : ServedFeed, optional
        The feed of the model that entered last. It is None until the first has been opened.
    upload_prefix : str
        How the names of this model's temporary folders start. It is the same after a restart, so that any
        uploaded files that a kill has left behind are then removed.
    """

    def __init__(self, name: str, file: Path) -> None:
        self.feed: ServedFeed | None = None
        self._key = (name, file)
        self._n_models = 0
        self._file = file
        self._lock = FileLock(file.with_name(f".{file.stem}.lock"), timeout=0, thread_local=False)
        try:
            make_folder(file.parent, PRIVATE_FOLDER)
            self._lock.acquire()
        except OSError as error:
            cause = "another model or worker uses it" if isinstance(error, Timeout) else error
            raise OSError(
                f"Expected a state folder of its own that model {name!r} can write, got "
                f"{file.parent}: {cause}. Set state_dir, and parallel_workers to 0."
            ) from error
        tag = hashlib.sha256(os.fsencode(file)).hexdigest()[:16]
        self.upload_prefix = f"abn-drift-upload-{tag}-"
        remove_leftovers(self.upload_prefix)  # The lock shows that no other server is using them.
        self._thread = ThreadPoolExecutor(1)
        self._timer = asyncio.create_task(self._keep_time())

    @classmethod
    async def enter(cls, name: str, file: Path, open_feed: Callable[[Path], ServedFeed]) -> Slot:
        """Return the slot of the model `name`, with a new feed in it.

        Parameters
        ----------
        name : str
        file : Path
            The model's state file.
        open_feed : callable
            Returns a feed that goes on from a state file. Any earlier feed has written its state by then.
        """
        key = (name, file.resolve())
        if key not in _SLOTS:
            _SLOTS[key] = cls(*key)
        slot = _SLOTS[key]
        slot._n_models += 1
        try:
            await slot.in_turn(slot._take_over, open_feed)
        except BaseException:
            await slot.leave()
            raise
        return slot

    async def leave(self) -> None:
        """Undo one `enter`. The last model to leave writes the state and frees the lock."""
        self._n_models -= 1
        if self._n_models == 0:
            self._timer.cancel()
            self._close()

    async def in_turn(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function in the slot's thread, after all earlier calls, and return its result."""
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    def _take_over(self, open_feed: Callable[[Path], ServedFeed]) -> None:
        """Replace the feed by a new one, which goes on from the state that the earlier feed writes."""
        self._checkpoint()
        earlier_feed = self.feed
        self.feed = open_feed(self._file)
        if earlier_feed:
            earlier_feed.close()

    def _checkpoint(self) -> None:
        if self.feed:
            self.feed.checkpoint()

    def _test_overdue(self) -> None:
        assert self.feed is not None
        try:
            self.feed.test_overdue()
        except Exception:  # No request is there to take the error, and the slot must stay open.
            LOG.exception("Could not test a window at its time limit.")

    async def _keep_time(self) -> None:
        """Have overdue images tested, and close the slot when this task is cancelled.

        A server that stops unloads no model, but its event loop cancels every task.
        """
        try:
            while True:
                await asyncio.sleep(_TICK)
                if self.feed and self.feed.is_overdue:
                    await self.in_turn(self._test_overdue)
        finally:
            self._close()

    def _close(self) -> None:
        if _SLOTS.get(self._key) is not self:  # It is closed already.
            return
        del _SLOTS[self._key]
        if self.feed:
            self._thread.submit(self.feed.close)
        self._thread.shutdown()
        try:
            self._checkpoint()
        finally:
            self._lock.release()
