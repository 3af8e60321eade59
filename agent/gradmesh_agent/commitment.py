"""A site's promise of which data a job began on. The orchestrator keeps it, as the site may lose its state.

It is an HMAC under the site's private key, so no one else can test a guess of the rows against it. It covers
the job's id too, so two jobs do not show whether the data changed between them.
"""

import hmac

from gradmesh_agent.checkpoints import CHANGED
from gradmesh_core.errors import InputError
from gradmesh_proto.security.identity import Identity

KEY_NAME = 8  # bytes at the start, which tell only whether the same key made two commitments


def commit(identity: Identity, job: str, fingerprint: str) -> bytes:
    def mac(text: str) -> bytes:
        return hmac.digest(identity.key, f"gradmesh commitment {job} {text}".encode(), "sha256")

    return mac("key")[:KEY_NAME] + mac(f"data {fingerprint}")


def check(earlier: bytes, now: bytes, remembers_data: bool) -> None:
    """Raise unless the data is known to be the same. `remembers_data`: the site's own files vouch for it."""
    if not earlier or hmac.compare_digest(earlier, now):
        return
    if earlier[:KEY_NAME] == now[:KEY_NAME]:
        raise InputError(CHANGED)
    if not remembers_data:
        raise InputError(
            "it has a new key and none of the job's state, so its data may have changed since the job began; "
            "restore its --state or its identity, or submit anew"
        )
