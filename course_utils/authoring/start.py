"""`course-utils start`: hand a student their own copies of the notebooks."""

from pathlib import Path

from course_utils.files import NOTEBOOKS, replacing


def start(folder: Path) -> None:
    """Copy each notebook into `folder`, unless a file of that name is already there."""
    if folder.resolve() == NOTEBOOKS.resolve():
        raise ValueError(f"The next build would overwrite work in {folder}. Choose another folder.")
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
        copy = folder / notebook.name
        if copy.exists() or copy.is_symlink():
            print(f"kept    {copy}  (rename it to get a fresh copy)")
            continue
        with replacing(copy) as scratch:
            scratch.write_bytes(notebook.read_bytes())
        print(f"copied  {copy}")
