"""Where the configs, templates, kernel headers and CMake project are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout has them at its top level.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]
CONFIGS = PROJECT / "configs"
TEMPLATES = PROJECT / "templates"
