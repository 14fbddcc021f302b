import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def copy_as_the_dockerfile_does(folder):
    dockerfile = (CHECKOUT / "docker" / "Dockerfile").read_text()
    folder.mkdir()
    for sources, target in re.findall(r"^COPY (.+) /source/(.*)$", dockerfile, re.MULTILINE):
        for source in map(CHECKOUT.joinpath, sources.split()):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / target)
    return folder


def test_the_image_installs_beside_a_compiler_and_runs_on_the_same_python_and_debian():
    _, builder, final = re.split(
        r"^FROM ", (CHECKOUT / "docker" / "Dockerfile").read_text(), flags=re.MULTILINE
    )
    assert "pip install" in builder and "pip install" not in final
    assert "slim" not in builder.split()[0]
    assert final.split()[0].replace("-slim", "") == builder.split()[0]


def test_the_wheel_runs_the_demo_outside_the_checkout(cluster_environment, name, tmp_path):
    source = copy_as_the_dockerfile_does(tmp_path / "source")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = "import esstack.cli; print(esstack.cli.__file__); esstack.cli.main()"
    output = subprocess.check_output(
        [sys.executable, "-c", code, "demo", "--index", name, "--sample", "3"],
        cwd=tmp_path,
        env=os.environ | cluster_environment | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output.startswith(str(tmp_path / "site"))
    assert (tmp_path / "results" / "demo" / "report.html").exists()
    assert (tmp_path / "site" / "esstack" / "models" / "compiled" / "calibration.tsv").exists()
