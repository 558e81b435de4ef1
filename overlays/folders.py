"""Writes a folder of generated sources."""

from pathlib import Path


def write_folder(folder: Path, texts: dict[str, str], mark: str) -> None:
    """The folder must be new or empty, or have the file `mark`, which shows that it is an earlier output."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / mark).exists():
        raise ValueError(f"{folder} holds other files, which could be overwritten; choose an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
