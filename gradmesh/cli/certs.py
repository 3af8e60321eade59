"""`gradmesh certs`: the federation's authority, and the identities that it issues."""

import argparse
import hashlib
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gradmesh.cli import shell
from gradmesh.present.text import table
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic, locked, private_folder

if TYPE_CHECKING:
    from gradmesh_proto.security.authority import Authority

_OVERVIEW = """\
Every connection is mutual TLS. Each party has one identity file: its key, its
certificate, and the certificate of the federation's authority.

  gradmesh certs init pki
  gradmesh certs issue pki hub --role orchestrator       writes pki/hub.pem
  gradmesh certs issue pki alice --role operator
  gradmesh certs issue pki leeds --role agent

A site that keeps its key to itself:

  gradmesh certs request york                            at the site; send york.csr
  gradmesh certs sign pki york.csr --role agent          send back pki/york.crt
  cat york.crt >> york.pem                               at the site
  cmd /c copy /b york.pem + york.crt york.pem            the same on Windows
"""


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    certs = commands.add_parser(
        "certs",
        help="make, sign, list and revoke identities",
        description=_OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    actions = certs.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=summary, description=run.__doc__)
        parser.set_defaults(run=run)
        if run is not _request:
            parser.add_argument("folder", metavar="DIR", type=Path, help="the authority's folder")
        return parser

    action("init", _init, "make the federation's authority")
    issue = action("issue", _issue, "write an identity, DIR/NAME.pem")
    request = action("request", _request, "at a site: make a key, and ask for its certificate")
    sign = action("sign", _sign, "answer a site's request")
    revoke = action("revoke", _revoke, "shut a name out")
    action("list", _list, "show what was issued")

    for parser in (issue, request, revoke):
        parser.add_argument("name", metavar="NAME", help="the site, orchestrator or person")
    request.add_argument(
        "--out", metavar="FOLDER", type=Path, default=Path(), help="where the files go (default: here)"
    )
    sign.add_argument("request", metavar="REQUEST", type=Path, help="the site's .csr file")
    for parser in (issue, sign):
        parser.add_argument(
            "--role",
            required=True,
            choices=("agent", "orchestrator", "operator"),
            help="an agent holds data, an orchestrator coordinates, an operator submits jobs",
        )
        parser.add_argument("--days", type=days, default=730, help="how long it is valid (default: 730)")
        parser.add_argument(
            "--renew",
            action="store_true",
            help="issue a name again. The old file is kept with a number added, "
            "and its certificate works until it expires or is revoked",
        )


def days(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _init(args: argparse.Namespace) -> None:
    """Make an authority in DIR. Whoever can read DIR can issue any identity, so keep it off the services."""
    from gradmesh_proto.security.authority import Authority

    Authority.create().save(args.folder)
    print(f"Made an authority in {args.folder}.")
    print(f"Next: gradmesh certs issue {shell.quoted(args.folder)} NAME --role ROLE")


def _issue(args: argparse.Namespace) -> None:
    """Write DIR/NAME.pem: a new key, its certificate and the authority's. Hand it over privately."""
    with _locked_authority(args.folder) as authority:
        pem = authority.issue(args.name, args.role, args.days, renew=args.renew)
        _record_and_write(authority, args, ".pem", pem)
    print("It holds a private key: give it to its owner alone, who passes it as --identity.")


def _request(args: argparse.Namespace) -> None:
    """Write NAME.pem, a key that never leaves this site, and NAME.csr, which goes to the authority."""
    from gradmesh_proto.security.authority import file_for, refuse_existing, request, write_new

    key, csr = request(args.name)
    key_path, request_path = (file_for(args.out, args.name, suffix) for suffix in (".pem", ".csr"))
    private_folder(args.out)
    refuse_existing(request_path)
    write_new(key_path, key)
    write_new(request_path, csr)
    print(f"Wrote the key {key_path}, which stays here.")
    print(f"Send {request_path} (fingerprint {_fingerprint(csr)}) to the authority, for `certs sign`.")
    print(f"When the answer comes: {shell.append_command(f'{args.name}.crt', key_path)}")


def _sign(args: argparse.Namespace) -> None:
    """Write DIR/NAME.crt for the name in a request. You choose the role; a request has no say in it."""
    from gradmesh_proto.security.identity import read_pem

    try:
        csr = read_pem(args.request)
    except OSError as error:
        raise InputError(f"cannot read the request {args.request}: {error.strerror}") from error
    with _locked_authority(args.folder) as authority:
        _record_and_write(
            authority, args, ".crt", authority.sign(csr, args.role, args.days, renew=args.renew)
        )
    print(f"Check with the site that its request had the fingerprint {_fingerprint(csr)}.")
    print("Then send it this file, which is no secret. The site appends it to its .pem file.")


def _revoke(args: argparse.Namespace) -> None:
    """Revoke every certificate of NAME, and write the signed list of all revocations to DIR/revoked.pem."""
    from gradmesh_proto.security.authority import REVOKED_FILE

    path = args.folder / REVOKED_FILE
    with _locked_authority(args.folder) as authority:
        revoked = authority.revoke(args.name)
        authority.save(args.folder)
        with atomic(path) as file:
            file.write(revoked)
    print(f"Revoked {args.name}. It takes effect once {path} lies beside the orchestrator's identity file.")
    if any(entry.name == args.name and entry.role == "orchestrator" for entry in authority.issued):
        print("Agents get that list from the orchestrator, so it cannot shut an orchestrator out.")
        print("If its key has leaked, make a new authority.")


def _list(args: argparse.Namespace) -> None:
    """Show every certificate that the authority has issued, oldest first."""
    from gradmesh_proto.security.authority import Authority
    from gradmesh_proto.security.identity import date

    issued = Authority.load(args.folder).issued
    rows = [(e.name, e.role, e.status, date(e.expires), f"{e.serial:x}") for e in issued]
    print(table([("name", "role", "status", "expires", "serial"), *rows], left=5))


@contextmanager
def _locked_authority(folder: Path) -> Iterator["Authority"]:
    """The authority in `folder`, locked, so that commands run together lose nothing from its record."""
    from gradmesh_proto.security.authority import Authority

    Authority.load(folder)  # says what is wrong with a folder that holds none
    with locked(folder / ".lock", wait=True):
        yield Authority.load(folder)


def _record_and_write(authority: "Authority", args: argparse.Namespace, suffix: str, pem: bytes) -> None:
    """Record the newest certificate, and only then write it: one that is not on record cannot be revoked."""
    from gradmesh_proto.security.authority import file_for, write_new
    from gradmesh_proto.security.identity import date

    issued = authority.issued[-1]
    path = file_for(args.folder, issued.name, suffix)
    if path.exists() and not args.renew:
        raise InputError(f"{path} exists; pass --renew to keep it under another name and write a new one")
    authority.save(args.folder)
    if path.exists():
        spares = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
        kept = path.rename(next(spare for spare in spares if not spare.exists()))
        print(f"Kept the old file as {kept}.")
    write_new(path, pem)
    print(f"Wrote {path} for the {issued.role} {issued.name}, valid until {date(issued.expires)}.")


def _fingerprint(request: bytes) -> str:
    """Short enough to read over the phone, and the same after a mailer has changed the line ends."""
    return hashlib.sha256(b"".join(request.split())).digest()[:16].hex("-", 2)
