"""`csi-codec`: apply any method to files."""

from pkgutil import resolve_name
from typing import Annotated, Any

from tyro.conf import subcommand

from chanlab_commands.cli import run_command
from chanlab_commands.csi.codec_options import Decode, Encode, Export, Link, Score, Vectors

Options = (
    Annotated[Encode, subcommand("encode")]
    | Annotated[Decode, subcommand("decode")]
    | Annotated[Link, subcommand("link")]
    | Annotated[Score, subcommand("score")]
    | Annotated[Export, subcommand("export")]
    | Annotated[Vectors, subcommand("vectors")]
)
JOBS = {
    Encode: "codec_jobs:encode_file",
    Decode: "codec_jobs:decode_file",
    Link: "codec_jobs:link_file",
    Score: "scoring:score_files",
    Export: "export:export_model",
    Vectors: "codec_jobs:vectors_file",
}


def _dispatch(options: Any) -> None:
    resolve_name(f"chanlab_commands.csi.{JOBS[type(options)]}")(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _dispatch, arguments, training=False)
