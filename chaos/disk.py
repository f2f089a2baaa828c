"""A small file system of the run's own, which can be filled without harm to anything else."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

SIZE_BYTES = 1024 * 1024 * 1024
MARGIN_BYTES = 16 * 1024 * 1024  # a tmpfs cannot shrink below what it holds, and the server is still writing
PAGE_BYTES = 4096


class SmallDisk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._filler = folder / "filler"

    @classmethod
    def mount(cls, folder: Path) -> "SmallDisk | None":
        """None where this user may not mount."""
        folder.mkdir(parents=True)
        command = ["mount", "-t", "tmpfs", "-o", f"size={SIZE_BYTES},mode=700", "cepaas-chaos", str(folder)]
        mounted = shutil.which("mount") and subprocess.run(command, capture_output=True).returncode == 0
        return cls(folder) if mounted else None

    def fill(self) -> None:
        """To the last page. It is shrunk first, since claiming a gigabyte of memory takes seconds."""
        if not self._filler.exists():
            self._resize(shutil.disk_usage(self._folder).used + MARGIN_BYTES)
        with self._filler.open("ab") as file:
            while (free_bytes := shutil.disk_usage(self._folder).free) >= PAGE_BYTES:
                try:
                    os.posix_fallocate(file.fileno(), self._filler.stat().st_size, max(PAGE_BYTES, free_bytes // 2))
                except OSError as error:
                    if error.errno != errno.ENOSPC:  # the server took that room first
                        raise

    def free(self) -> None:
        self._filler.unlink(missing_ok=True)
        self._resize(SIZE_BYTES)

    def unmount(self) -> None:
        """What it held is left in the folder, as evidence."""
        self._filler.unlink(missing_ok=True)
        copy = self._folder.with_suffix(".copy")
        try:
            shutil.copytree(self._folder, copy, ignore=_special_files)
        finally:
            subprocess.run(["umount", "--lazy", str(self._folder)], check=True)
        copy.replace(self._folder)

    def _resize(self, size_bytes: int) -> None:
        subprocess.run(["mount", "-o", f"remount,size={size_bytes}", str(self._folder)], check=True)


def _special_files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir())]
