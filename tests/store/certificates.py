"""Certificates for servers on loopback."""

import subprocess

import trustme

TLS_FILES = (
    "--tls-cert-file {0}/server.pem --tls-key-file {0}/server.key --tls-ca-cert-file {0}/ca.pem"
)


def issue(folder, name, authority, host):
    issued = authority.issue_cert(host)
    issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
    issued.private_key_pem.write_to_path(folder / f"{name}.key")


def new_authority(folder, host):
    """Writes ca.pem, and a server's certificate for `host`."""
    folder.mkdir(parents=True, exist_ok=True)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issue(folder, "server", authority, host)
    return authority


def plain_openssl_authority(folder):
    """As Redis's own gen-test-certs.sh makes one: it has no key usage, which strict checks want."""
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    new_key = "-newkey rsa:2048 -nodes"
    for line in (
        f"req -x509 {new_key} -keyout ca.key -subj /CN=authority -out ca.pem",
        f"req {new_key} -keyout server.key -subj /CN=server -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names "
        "-out server.pem",
    ):
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)
