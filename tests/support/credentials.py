"""What the test brokers and their clients log in with. Keys are made afresh for each cluster."""

import base64
import json
import subprocess
import time
from pathlib import Path

USER, PASSWORD = "service", "s3cret-for-tests"
_LIFETIME = 3600


def make_certificate(directory, host):
    """Write one self-signed certificate, which is the authority, the brokers' and the clients'."""
    key, certificate = Path(directory, "key.pem"), Path(directory, "certificate.pem")
    line = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30", "-subj", f"/CN={USER}"]
    line += ["-addext", f"subjectAltName=IP:{host}", "-keyout", key, "-out", certificate]
    subprocess.run(line, check=True, capture_output=True)
    Path(directory, "keystore.pem").write_text(key.read_text() + certificate.read_text())


def unsecured_token(_config):
    """An `oauth_cb`."""
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": USER, "iat": now - 1, "exp": now + _LIFETIME}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    return ".".join(encoded) + ".", now + _LIFETIME
