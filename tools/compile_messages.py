"""Compiles `src/tensorlet/formats/messages.proto` to the descriptor set beside it, which is what the package loads.

Usage: `pip install grpcio-tools && python tools/compile_messages.py`.
"""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

FOLDER = Path(__file__).parents[1] / "src/tensorlet/formats"

if __name__ == "__main__":
    includes = [f"-I{FOLDER}", f"-I{files('grpc_tools') / '_proto'}"]
    output = ["--include_imports", f"--descriptor_set_out={FOLDER / 'messages.binpb'}"]
    sys.exit(protoc.main(["protoc", *includes, *output, "messages.proto"]))
