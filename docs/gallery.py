"""The gallery's page and figures, made from the examples.

python docs/gallery.py FOLDER    # draws those whose data the folder holds, too

Figures of outside data are not kept in the repository.
"""

import runpy
import sys
from pathlib import Path

DOCS = Path(__file__).parent
FIGURES = DOCS / "figures"
QUICK = ("archipelago", "prior_draws", "sparse_approximations")  # they need no data


def write(data: Path | None = None) -> None:
    FIGURES.mkdir(exist_ok=True)
    drawn, others = [], []
    for path in sorted((DOCS.parent / "examples").glob("*.py")):
        example, picture = runpy.run_path(str(path)), FIGURES / f"{path.stem}.png"
        title, usage, *_ = example["__doc__"].split("\n\n")
        words = usage.splitlines()[0].split()[2:]
        files = [(data or DOCS) / word for word in words if word.endswith(".npz")]
        possible = all(file.exists() for file in files) and (data or path.stem in QUICK)
        if possible and not picture.exists():
            paths = {file.name: file for file in files}
            example["main"](
                *(picture if ".png" in word else paths.get(word, word) for word in words)
            )
        entry = f"## {path.stem.replace('_', ' ').capitalize()}\n\n{title} "
        entry += f"[Source](../../examples/{path.name})\n\n```text\n{usage.strip()}\n```\n\n"
        if picture.exists():
            drawn.append(f"{entry}![{path.stem}]({picture.name})\n\n")
        else:
            others.append(entry)
    opening = (
        "# Gallery\n\n`make gallery DATA=FOLDER` draws the figures that need outside data.\n\n"
    )
    (FIGURES / "gallery.md").write_text("".join([opening, *drawn, *others]))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
