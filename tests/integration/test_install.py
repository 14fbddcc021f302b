import os
import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo_outside_the_checkout(cluster_environment, name, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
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
