from pathlib import Path

from support.command import ROOT
from support.installed import call, prefix
from support.libraries import randn, save


def test_the_installed_command_runs():
    assert call(prefix() / "bin/weightcast", "--version").startswith("weightcast ")


def test_a_packager_gets_everything_under_destdir(monkeypatch):
    monkeypatch.setenv("DESTDIR", str(Path("stage").resolve()))
    wanted = Path("final").resolve()
    call("cmake", "--install", ROOT / "build", "--prefix", wanted)
    assert not wanted.exists()
    assert (
        Path(f"stage{wanted}/share/zsh/site-functions/_weightcast")
        .read_text()
        .startswith("#compdef")
    )


def test_the_demo_takes_the_user_s_own_model():
    model = Path(save({"a.weight": randn(64, 256)}, "my model.pt")).resolve()
    Path("build").mkdir()
    Path("build/weightcast").symlink_to(ROOT / "build/weightcast")
    assert "1 tensor compared" in call(ROOT / "scripts/demo.sh", model)
