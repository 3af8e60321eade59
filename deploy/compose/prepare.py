"""Compose's `setup` service: give each service its key, its token or its rows. It is safe to run again.

The originals stay in the authority's volume. Each other volume gets copies that one user can read.
"""

import io
import os
import secrets
import time
from pathlib import Path

from gradmesh_core.files import atomic
from gradmesh_proto.security.authority import KEY_FILE, Authority

VOLUMES = Path("/volumes")
PKI = VOLUMES / "authority" / "pki"
GRADMESH, PROMETHEUS = 10001, 65534  # the images' users
DAYS, RENEW_DAYS = 730, 30


def write(path: Path, content: bytes, owner: int = 0) -> None:
    with atomic(path, private=True) as file:
        file.write(content)
        os.fchown(file.fileno(), owner, owner)


def identity(authority: Authority, name: str, role: str) -> bytes:
    """The identity that `name` already has, unless that is near its end."""
    path = PKI / f"{name}.pem"
    expires = max((entry.expires for entry in authority.issued if entry.name == name), default=0)
    if not path.exists() or expires < time.time() + RENEW_DAYS * 86400:
        pem = authority.issue(name, role, DAYS, renew=True)
        authority.save(PKI)
        write(path, pem)
    return path.read_bytes()


def shards(count: int) -> list[bytes]:
    """The breast cancer data, sorted by diagnosis and cut into blocks, so that most sites see one class."""
    import numpy as np
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    rows = np.column_stack([data.data, data.target_names[data.target]])[data.target.argsort(kind="stable")]
    header, files = ",".join([*data.feature_names, "diagnosis"]), []
    for block in np.array_split(rows, count):
        np.savetxt(file := io.BytesIO(), block, "%s", ",", header=header, comments="")
        files.append(file.getvalue())
    return files


def main() -> None:
    sites = os.environ["SITES"].split(",")
    authority = Authority.load(PKI) if (PKI / KEY_FILE).exists() else Authority.create()
    authority.save(PKI)
    roles = {"orchestrator": "orchestrator", "operator": "operator"} | dict.fromkeys(sites, "agent")
    for name, role in roles.items():
        write(VOLUMES / name / "identity.pem", identity(authority, name, role), GRADMESH)

    if not (PKI / "token").exists():
        write(PKI / "token", secrets.token_urlsafe(32).encode())
    token = (PKI / "token").read_bytes()
    for name, owner in {"orchestrator": GRADMESH, "operator": GRADMESH, "prometheus": PROMETHEUS}.items():
        write(VOLUMES / name / "token", token, owner)

    if not os.environ.get("OWN_DATA"):
        for name, rows in zip(sites, shards(len(sites)), strict=True):
            write(VOLUMES / name / "rows.csv", rows, GRADMESH)
    print(f"dashboard: {os.environ['DASHBOARD']}/?token={token.decode()}")


if __name__ == "__main__":
    main()
