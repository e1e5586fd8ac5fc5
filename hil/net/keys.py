"""CURVE keys: a folder holds its owner's secret key and the public keys that it trusts."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import zmq

from hil.errors import InputError

SIDES = ("controller", "node")
_KEY_CHARACTERS = 40


@dataclass(frozen=True)
class Keys:
    public: bytes
    secret: bytes = field(repr=False)
    trusted: tuple[bytes, ...]


def make_keys(folder: str | os.PathLike[str], overwrite: bool = False) -> dict[str, Path]:
    """Write a key folder for the controller and one for the nodes, each trusting the other."""
    folders = {side: Path(folder) / side for side in SIDES}
    for path in folders.values():
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Choose another folder, or pass --overwrite.")
        if path.is_file():
            raise InputError(f"{path} is a file. Choose another folder.")
    for path in folders.values():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
    for side, other in (SIDES, SIDES[::-1]):
        public, secret = (key.decode() for key in zmq.curve_keypair())
        certificate = f'curve\n    public-key = "{public}"\n'
        (folders[other] / f"{side}.key").write_text(certificate)
        private = folders[side] / f"{side}.key_secret"
        private.touch(0o600)
        private.write_text(f'{certificate}    secret-key = "{secret}"\n')
    return folders


def load_keys(folder: str | os.PathLike[str]) -> Keys:
    own, others = (sorted(Path(folder).glob(suffix)) for suffix in ("*.key_secret", "*.key"))
    if len(own) != 1 or not others:
        raise InputError(
            f"{folder}: a key folder holds one .key_secret file and the other side's .key file. "
            "`hil keys DIR` makes DIR/controller and DIR/node: name one of those two."
        )
    secret = _read_key(own[0], secret=True)
    return Keys(zmq.curve_public(secret), secret, tuple(map(_read_key, others)))


def _read_key(path: Path, secret: bool = False) -> bytes:
    from zmq.auth.certs import load_certificate

    try:
        key = load_certificate(path)[secret] or b""
        if len(key) != _KEY_CHARACTERS:
            raise ValueError
        zmq.curve_public(key)  # fails on characters that no key holds
    except (ValueError, IndexError, zmq.ZMQError):
        raise InputError(f"{path}: this key is damaged. Copy it again from `hil keys`.") from None
    return key
