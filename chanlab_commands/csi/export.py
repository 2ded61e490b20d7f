"""What `csi-codec export` does."""

from pathlib import Path

from chanlab_commands.csi.codec_options import Export
from chanlab_commands.csi.export_programs import programs_of
from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.errors import require
from chanlab_common.storage.export import export, paths_of
from chanlab_common.storage.files import check_output

MAX_BATCH = 4096


def export_model(options: Export) -> None:
    require(1 <= options.batch <= MAX_BATCH, f"`batch` must be from 1 to {MAX_BATCH}, not {options.batch}")
    require(options.formats, "`formats` must name stablehlo, onnx or both")
    programs = programs_of(options.model, options.batch, options.bits, options.rank)
    paths: list[Path] = [path for name in programs for path in paths_of(options.out / name, options.formats)]
    for path in paths:
        check_output(path, options.overwrite)
    rows = []
    with progress_bar("exporting") as progress:
        for done, (name, program) in enumerate(programs.items(), 1):
            for label, array in export(program, options.out / name, options.formats).items():
                side = "input" if label in program.inputs else "output"
                if "memory_" not in label:
                    rows.append([name, side, label, str(array.dtype), " x ".join(map(str, array.shape))])
            progress(done, len(programs))
    show_table(["Program", "", "Name", "Type", "Shape"], rows)
    say(f"Wrote {', '.join(path.name for path in paths)} to {options.out}")
