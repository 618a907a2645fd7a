"""Write editable copies of the shipped pipelines, which run as they are."""

import argparse
import shlex
from pathlib import Path

from sbi_sampler.cli.commands.path import FOLDERS, PLUGIN, shipped_folder
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.files import replacing

# CosmoSIS splits `import_samplers` on spaces, which a relative path to a copy never has.
_PLUGIN_COPY = "modules/sbi_plugin.py"
_PLUGIN_IN_CHECKOUT = PLUGIN.relative_to(PLUGIN.parents[2]).as_posix()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="made if missing; files already in it are kept"
    )


def run(args: argparse.Namespace) -> int:
    written = 0
    for name, content in _project_files().items():
        path = args.folder / name
        try:
            if not (path.exists() or path.is_symlink()):
                with replacing(path) as file:
                    file.write(content)
                written += 1
            elif path.read_bytes() != content:
                print(f"Kept your {path}, which differs from the shipped one.")
        except OSError as error:
            raise SbiError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {written} files. Paths in the pipelines are relative, so run them from there:")
    print(f"  cd {shlex.quote(str(args.folder.absolute()))}")
    print("  cosmosis pipelines/demo.ini")
    return 0


def _project_files() -> dict[Path, bytes]:
    files = {Path(_PLUGIN_COPY): PLUGIN.read_bytes()}
    for name in FOLDERS:
        folder = shipped_folder(name)
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".ini", ".py", ".yaml"):
                files[name / path.relative_to(folder)] = path.read_bytes().replace(
                    f"= {_PLUGIN_IN_CHECKOUT}".encode(), f"= {_PLUGIN_COPY}".encode()
                )
    return files
