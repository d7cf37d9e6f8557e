import subprocess
from pathlib import Path

from support.command import ROOT, dtypes
from support.libraries import randn, save


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_another_project_finds_and_links_the_installed_library():
    call("cmake", "--install", ROOT / "build", "--prefix", "prefix")
    assert call("prefix/bin/weightcast", "--version").startswith("weightcast ")
    call(
        "cmake",
        "-S",
        ROOT / "tests/consumer",
        "-B",
        "build",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}",
    )
    call("cmake", "--build", "build")
    output = call("build/quantize", save({"a.weight": randn(64, 256)}, "in.pt"), "out.gguf")
    assert 0.06 < float(output.split()[-1]) < 0.08
    assert dtypes("out.gguf") == {"a.weight": "Q4_K"}


def test_the_demo_takes_the_user_s_own_model():
    model = Path(save({"a.weight": randn(64, 256)}, "my model.pt")).resolve()
    Path("build").mkdir()
    Path("build/weightcast").symlink_to(ROOT / "build/weightcast")
    assert "1 tensor compared" in call(ROOT / "scripts/demo.sh", model)
