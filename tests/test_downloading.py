import ssl

import pytest
import trustme

import napari_panda as panda
from napari_panda.models.zoo.downloading import download
from tests.file_server import serving

CONTENT = bytes(range(256)) * 8192


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "weights").write_bytes(CONTENT)
    return tmp_path


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("held", [0, 1000, len(CONTENT)])
def test_a_download_ends_whole_whatever_was_held(folder, held, resumes):
    (target := folder / "part").write_bytes(CONTENT[:held])
    with serving(folder) as server:
        server.resumes = resumes
        shares = list(download(f"{server.address}/weights", target, 2**30))
    assert target.read_bytes() == CONTENT
    assert shares == sorted(shares)
    assert server.asked == [("weights", held * resumes)]


def test_the_proxy_is_used(folder, tmp_path_factory, monkeypatch):
    with serving(folder) as proxy, serving(tmp_path_factory.mktemp("empty")) as direct:
        monkeypatch.setenv("http_proxy", proxy.address)
        monkeypatch.setenv("no_proxy", "none.invalid")
        list(download(f"{direct.address}/weights", folder / "part", 2**30))
    assert (proxy.asked, direct.asked) == ([("weights", 0)], [])


def test_a_python_without_system_certificates_still_checks_the_server(folder, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)
    with serving(folder, tls) as server:
        with pytest.raises(panda.ModelError, match="CERTIFICATE_VERIFY_FAILED"):
            list(download(f"{server.address}/weights", folder / "part", 2**30))
        monkeypatch.setattr("certifi.where", lambda: str(folder / "authority.pem"))
        list(download(f"{server.address}/weights", folder / "part", 2**30))
    assert (folder / "part").read_bytes() == CONTENT
