"""Drives for guests, as files that the host can judge."""

SECRET = b"Customer secret "


def used_disk(guest, name, mebibytes=32):
    path = guest.folder / f"{name}.img"
    path.write_bytes(SECRET * (mebibytes << 16))
    return path


def is_zero(path):
    return not path.read_bytes().strip(b"\0")
