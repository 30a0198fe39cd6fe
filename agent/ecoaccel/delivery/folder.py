"""Leaves a certificate in a folder."""

import os
from pathlib import Path

from ecoaccel.certificate.issue import Certificate
from ecoaccel.certificate.receipt import RECEIPT_SUFFIX
from ecoaccel.errors import DeliveryError
from ecoaccel.files import write_durably


def save_certificate(certificate: Certificate, folder: Path, receipt: bytes | None = None) -> Path:
    """Returns the PDF's path, once every file has been read back from the medium."""
    files = {".dsse.json": certificate.envelope, ".pdf": certificate.pdf}
    if receipt:
        files[RECEIPT_SUFFIX] = receipt
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, data in files.items():
            path = folder / (certificate.stem + suffix)
            if not path.exists():
                write_durably(path, data)
            if _read_back(path) != data:
                raise DeliveryError(f"{path} does not read back as it was written.")
    except OSError as error:
        raise DeliveryError(f"{folder} cannot be written: {error.strerror}.") from None
    return folder / f"{certificate.stem}.pdf"


def _read_back(path: Path) -> bytes:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()
