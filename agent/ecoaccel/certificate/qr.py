"""QR codes, as rows of modules."""

from reportlab.graphics.barcode import qrencoder


def qr_modules(text: str, compact: bool = False) -> list[list[bool]]:
    """True is dark. `compact` gives up some error correction for size."""
    levels = qrencoder.QRErrorCorrectLevel
    code = qrencoder.QRCode(None, levels.L if compact else levels.M)
    code.addData(text)
    code.make()
    return [[bool(module) for module in row] for row in code.modules]
