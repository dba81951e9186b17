"""`gridschool export`."""

from collections.abc import Sequence

from gridschool.cli.arguments import CommandParser, parse_path
from gridschool.utils.files import require_writable


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("export", "Write a trained policy as ONNX.")
    parser.add_argument("run", metavar="RUN_DIR", type=parse_path)
    parser.add_argument("--out", metavar="FILE.onnx", type=parse_path, required=True)
    parser.add_trust()
    parser.add_config_dir()
    args = parser.parse_args(arguments)

    from gridschool.agents.loading import load_model_directory  # noqa: PLC0415 (start-up cost)
    from gridschool.inference.onnx_export import export_onnx  # noqa: PLC0415 (start-up cost)

    model = load_model_directory(args.run, trust=args.trust)
    require_writable(args.out, ".onnx")
    export_onnx(model, args.out)
    print(f"Wrote {args.out}.")
