"""A node's processes: a detached launcher and the server that it starts.

Both write to a log that was locked before they began, and the kernel frees that lock when the last of
them ends. So the lock tells whether the node lives, after a crash or a reboot too, which a pid cannot.
"""

import fcntl
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from esstack.core.errors import ServerError

SECONDS_TO_STOP = 30


class NodeProcess:
    def __init__(self, folder: Path) -> None:
        self.log = folder / "server.log"
        self._group_file = folder / "process-group"

    def alive(self) -> bool:
        try:
            with self.log.open("rb") as log:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def launch(self, command: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
        import subprocess
        import threading

        from esstack.index.local.account import as_server_user

        self._group_file.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self.log.replace(self.log.with_name("previous.log"))
        self.log.touch(mode=0o600)
        with self.log.open("ab") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            launcher = subprocess.Popen(
                command,
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
                **as_server_user(),
            )
        self._group_file.write_text(str(launcher.pid))
        threading.Thread(target=launcher.wait, daemon=True).start()  # Leaves no zombie.

    def stop(self) -> bool:
        """Shut down, by force if need be. Return whether anything was running."""
        if not self.alive():
            return False
        if not (self.end(signal.SIGTERM) or self.end(signal.SIGKILL)):
            raise ServerError(f"Elasticsearch does not stop. End the processes that have {self.log} open.")
        return True

    def end(self, by: signal.Signals) -> bool:
        """Signal the node and return whether it is gone in time."""
        # The launcher passes SIGTERM on. Its pid, the group's number, is not reused while any member lives.
        send = os.killpg if by == signal.SIGKILL else os.kill
        if self.alive():
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):
                send(int(self._group_file.read_text()), by)
        deadline = time.monotonic() + SECONDS_TO_STOP
        while self.alive() and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self.alive()
