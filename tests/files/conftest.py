import pytest

from files.places import Folder


@pytest.fixture
def sftp(openssh, tmp_path):
    return Folder(openssh, "sftp", tmp_path / "in")


@pytest.fixture
def ftp(vsftpd, tmp_path):
    return Folder(vsftpd, "ftp", tmp_path / "ftp")


@pytest.fixture(params=["sftp", "ftp"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sftp", "ftp", "mailbox"])
def place(request):
    return request.getfixturevalue(request.param)
