"""What a container engine would do with deploy/Dockerfile and its image, done with test hosts."""

import functools
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from namespaces import PATH, Network, lend_dependencies
from support import ROOT, absent


@dataclass
class Image:
    root: Path  # what the Dockerfile adds to its base, for which this machine's Python stands in
    env: dict
    user: str
    entrypoint: list

    @property
    def mount(self):
        return self.root / "opt/gradmesh", "/opt/gradmesh", "ro"


@functools.cache
def build(scratch):
    """Follow the Dockerfile line by line. The stages share one host, and pip finds the dependencies lent."""
    if not all((Path(sys.base_prefix) / "bin" / name).exists() for name in ("python", "pip")):
        absent("this Python lacks the commands `python` and `pip`, so it cannot stand in for the image's")
    folder = scratch / "image"
    image, allowed = Image(folder, {}, "0:0", []), (ROOT / ".dockerignore").read_text().split("\n!")[1:]
    settings, here = lend_dependencies(folder / "opt/gradmesh"), "/"
    (folder / "var/lib").mkdir(parents=True)
    kept = [(folder / path, f"/{path}", "rw") for path in ("opt/gradmesh", "var/lib")]
    lines = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "")
    with Network(folder) as network:
        host = network.host("builder", (ROOT, "/context", "ro"), *kept)
        for instruction, rest in re.findall(r"(?m)^([A-Z]+) (.*)", lines):
            match instruction, rest.split():
                case "WORKDIR", [here]:
                    host.run(["mkdir", here])
                case "COPY", ["--from=build", *paths]:
                    assert paths == ["/opt/gradmesh"] * 2
                case "COPY", [*sources, target]:
                    assert all(any(s.startswith(entry.split()[0]) for entry in allowed) for s in sources)
                    sources = " ".join(f"/context/{source}" for source in sources)
                    host.run(
                        f"cd {here}; {f'mkdir -p {target};' * target.endswith('/')} cp -r {sources} {target}"
                    )
                case "RUN", _:
                    host.run(["sh", "-c", f"cd {here} && {rest}"], settings)
                case "ENV", pairs:
                    image.env |= dict(pair.replace("$PATH", PATH).split("=") for pair in pairs)
                case "USER", [user]:
                    image.user = user
                case "ENTRYPOINT", _:
                    image.entrypoint = json.loads(rest)
                case _:
                    assert instruction in ("FROM", "EXPOSE")
    return image


def confined(user, capabilities=(), groups=()):
    """The words that run a command as UID:GID, with no capability but these."""
    uid, gid = user.split(":")
    kept = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    ids = [f"--reuid={uid}", f"--regid={gid}", f"--groups={','.join([gid, *groups])}"]
    return ["setpriv", *ids, f"--bounding-set={kept}", "--inh-caps=-all", "--no-new-privs"]
