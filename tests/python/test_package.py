"""What pip installs: the commands, the files for building other programs, and a package that needs no framework."""

import importlib.metadata
import importlib.resources
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import yali
from ranks import tool

ROOT = Path(__file__).parents[2]
HELLO = ROOT / "examples" / "python" / "hello.py"
OUTSIDE = ROOT / "tests" / "install"


def output_of(*command, **variables):
    variables = os.environ | {"YALI_DEVICE": "host"} | variables
    return subprocess.check_output(command, env=variables, text=True, timeout=120)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is missing")


def has_cuda():
    return Path(yali.get_include(), "yali", "ipc.h").exists()


def test_the_example_runs_on_three_ranks():
    lines = output_of(tool("yali-launch"), "-n", "3", "--no-label", sys.executable, HELLO).splitlines()
    assert sorted(lines) == [f"rank {rank} of 3: [3. 3. 3. 3. 3.]" for rank in range(3)]


def test_the_example_runs_alone():
    assert output_of(sys.executable, HELLO) == "rank 0 of 1: [1. 1. 1. 1. 1.]\n"


def test_the_example_runs_through_the_mpi_backend():
    if not shutil.which("mpiexec.mpich"):
        pytest.skip("MPICH is missing")
    assert output_of("mpiexec.mpich", "-n", "2", sys.executable, HELLO, YALI_BOOTSTRAP="mpi").count("[2. 2.") == 2


@pytest.mark.parametrize("name", ["yali-launch", "yali-bench", "yali-doctor", "yali-status"])
def test_the_tools_have_the_packages_version(name):
    assert output_of(tool(name), "--version").split() == [name, importlib.metadata.version("yali")]


def test_the_module_has_the_packages_version():
    assert yali.__version__ == importlib.metadata.version("yali")
    assert f'"{yali.__version__}"' in Path(yali.get_include(), "yali", "version.h").read_text()


def test_the_notices_of_the_libraries_are_installed():
    notices = {file.stem: file for file in importlib.metadata.files("yali") if file.match("share/licenses/yali/*")}
    assert notices.keys() >= {"cli11", "fmt", "libsodium", "libuv", "nlohmann-json", "protobuf", "spdlog"}
    assert ("cuda-runtime" in notices) == has_cuda()
    assert all("copyright" in file.read_text().lower() for file in notices.values())


def test_a_c_program_builds_against_the_package(tmp_path):
    library = yali.get_library_dir()
    flags = [f"-I{yali.get_include()}", f"-L{library}", f"-Wl,-rpath,{library}", "-lyali"]
    output_of(program("cc"), OUTSIDE / "outside.c", *flags, "-o", tmp_path / "outside")
    assert output_of(tool("yali-launch"), "-n", "3", "--no-label", tmp_path / "outside") == "sum 6\n" * 3


def test_cmake_finds_the_package(tmp_path):
    found_by = [f"-DYali_DIR={yali.get_cmake_dir()}", f"-DWANTED={yali.__version__}"]
    output_of(program("cmake"), "-S", OUTSIDE, "-B", tmp_path, *found_by)
    output_of(program("cmake"), "--build", tmp_path)
    assert output_of(tool("yali-launch"), "-n", "3", "--no-label", tmp_path / "outside") == "sum 6\n" * 3


def test_a_cuda_program_builds_against_the_package(tmp_path):
    if not has_cuda():
        pytest.skip("this is the host-only library")
    library, built = yali.get_library_dir(), tmp_path / "halo_exchange"
    flags = ["-std=c++17", "-arch=sm_80", f"-I{yali.get_include()}", f"-L{library}", f"-Xlinker=-rpath,{library}"]
    output_of(program("nvcc"), ROOT / "examples" / "device_api" / "halo_exchange.cu", *flags, "-lyali", "-o", built)
    # On host memory, the program loads the library, joins a job of one rank, and stops.
    result = subprocess.run([built], env=os.environ | {"YALI_DEVICE": "host"}, capture_output=True, text=True)
    assert "this example needs a GPU" in result.stderr


def test_the_doctor_finds_the_library():
    report = json.loads(output_of(tool("yali-launch"), "-n", "2", "--no-label", tool("yali-doctor"), "--json"))
    assert (report["ok"], report["job"]["size"]) == (True, 2)


def test_it_is_typed_and_needs_no_framework():
    assert importlib.resources.files("yali").joinpath("py.typed").is_file()
    assert not importlib.metadata.requires("yali")
    script = "import sys, yali; yali.init().barrier(); print({'numpy', 'torch', 'cupy'} & set(sys.modules))"
    assert output_of(sys.executable, "-c", script) == "set()\n"
