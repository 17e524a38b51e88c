"""Compiles `formats/messages.proto` and `serving/serving.proto` to the descriptor sets that the package loads.

Usage: `pip install grpcio-tools && python tools/compile_messages.py`.
"""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

FOLDER = Path(__file__).parents[1] / "src/tensorlet/formats"
SERVING = FOLDER.with_name("serving")

if __name__ == "__main__":
    includes = [f"-I{FOLDER}", f"-I{files('grpc_tools') / '_proto'}"]
    output = ["--include_imports", f"--descriptor_set_out={FOLDER / 'messages.binpb'}"]
    serving = [f"-I{SERVING}", f"--descriptor_set_out={SERVING / 'serving.binpb'}", "serving.proto"]
    sys.exit(
        protoc.main(["protoc", *includes, *output, "messages.proto"]) or protoc.main(["protoc", *includes, *serving])
    )
