"""The queries on a state folder's networks."""

from __future__ import annotations

from .database import Queries


class NetworkQueries(Queries):
    """Where each network came from. Number 0 is the state folder's own, and feeds name the others."""

    def option(self, number: int) -> str | None:
        """Return the option that gave a network: "--model NAME", "--detector" or, if it is built in, None."""
        return self._db.setting(_key(number))

    def set_option(self, number: int, option: str | None) -> None:
        """Record the option that gives a network, which adds it."""
        self._db.set_setting(_key(number), option)

    def numbers(self) -> list[int]:
        """Return the numbers of all networks."""
        keys = self._db.column("SELECT key FROM settings WHERE key GLOB 'network [0-9]*'")
        return [0, *sorted(int(key.split()[1]) for key in keys)]

    def is_kept(self, number: int) -> bool:
        """Return whether a feed was learnt on a network, and has since been removed or is learnt again."""
        return self._db.setting(f"kept {_key(number)}") is not None

    def keep(self, number: int) -> None:
        """Record that a network is trained and must stay, though a reference that proves so is removed."""
        self._db.set_setting(f"kept {_key(number)}", "")

    def remove(self, number: int) -> None:
        """Forget a network."""
        key = _key(number)
        self._db.execute("DELETE FROM settings WHERE key IN (?, ?)", key, f"kept {key}")


def _key(number: int) -> str:
    return f"network {number}" if number else "network"
