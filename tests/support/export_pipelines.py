"""Usage: export_pipelines.py onnx|intel FOLDER...

Exports each diffusers pipeline to FOLDER-onnx or FOLDER-intel. It runs in the Python environment of
that optimum package, and does what `optimum-cli export` does.
"""

import sys

if sys.argv[1] == "onnx":
    from optimum.exporters.onnx import main_export

    options = {"do_validation": False}
else:
    from optimum.exporters.openvino import main_export

    options = {}

for folder in sys.argv[2:]:
    main_export(folder, output=f"{folder}-{sys.argv[1]}", task="text-to-image", **options)
