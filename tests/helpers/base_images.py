"""Stand-ins for the images that others publish, made of this machine's programs, as tests pull nothing."""

import importlib.resources
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

import yaml

from support import ROOT, package, program

# Grafana is in no package that CI can install. This answers its health check, and does nothing else.
NOT_GRAFANA = """#!/bin/sh
mkdir /tmp/api; touch /tmp/api/health
trap exit TERM
httpd -f -p 3000 -h /tmp & wait
"""


def load(engine):
    """Give the engine each image that the Dockerfile and the Compose file ask for, and BusyBox."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    (python,) = set(re.findall(r"(?m)^FROM (\S+)", (ROOT / "deploy" / "Dockerfile").read_text()))
    images = [
        (f"library/{python}", _python, "CMD python"),
        (services["prometheus"]["image"], _prometheus, 'ENTRYPOINT ["prometheus"]'),
        (services["grafana"]["image"], _grafana, 'ENTRYPOINT ["not-grafana"]'),
        ("library/busybox", _add_busybox, "CMD sh"),
    ]
    for name, fill, start in images:
        with tempfile.TemporaryDirectory(dir=engine.folder) as scratch:
            root = Path(scratch)
            for folder in ("bin", "etc", "tmp", "usr/local/bin"):
                (root / folder).mkdir(parents=True)
            fill(root)
            engine.run(
                "chmod -R a+rX .; chmod 1777 tmp; "
                f"tar -c . | podman import -c 'ENV PATH=/usr/local/bin:/bin' -c '{start}' - docker.io/{name}",
                cwd=root,
            )


def _python(root):
    """Python, pip, and a few of Debian's commands. pip finds the wheels that this machine's pip fetched."""
    package("pip")
    _add_programs(root, "sh", "bash", "chmod", "find", "id", "install", "ls", "rm")
    library = root / "usr/local/lib" / f"python{sysconfig.get_python_version()}"
    unwanted = shutil.ignore_patterns("site-packages", "test", "config-*", "*.opt-?.pyc", "_tkinter*")
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=unwanted)
    shutil.copytree(importlib.resources.files("pip"), library / "site-packages" / "pip")
    shutil.copy(sys.executable, root / "usr/local/bin/python")
    _add_script(root, "pip", '#!/bin/sh\nexec python -m pip "$@"\n')
    # A wheel may count on these, which the real image has too.
    cache = subprocess.run([program("ldconfig"), "-p"], capture_output=True, text=True).stdout
    standard = re.findall(r"=> (\S+/lib(?:stdc\+\+|gcc_s|dl|pthread|rt|resolv|util|z)\.so\.\d+)", cache)
    _add_files(root, [*standard, *_libraries(sys.executable, *library.glob("lib-dynload/*.so"))])

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["sql"],
    ]
    download = ["download", "-qq", "--only-binary=:all:", "-c", ROOT / "constraints.txt", *needs]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", root / "index"], check=True)
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /index\n")


def _prometheus(root):
    _add_busybox(root)
    _add_programs(root, "prometheus")
    (root / "prometheus").mkdir()
    shutil.chown(root / "prometheus", 65534, 65534)


def _grafana(root):
    _add_busybox(root)
    _add_script(root, "not-grafana", NOT_GRAFANA)


def _add_busybox(root):
    """The real images' wget is BusyBox's too."""
    _add_programs(root, "busybox")
    for name in ("sh", "httpd", "id", "ls", "mkdir", "touch", "wget"):
        (root / "bin" / name).symlink_to("busybox")


def _add_script(root, name, text):
    (root / "bin" / name).write_text(text)
    (root / "bin" / name).chmod(0o755)


def _add_programs(root, *names):
    for name in names:
        shutil.copy(program(name), root / "bin" / name)
    _add_files(root, _libraries(*map(program, names)))


def _libraries(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


def _add_files(root, paths):
    for path in paths:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
