"""Reads a drive for remaining data. Nothing here writes."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ecoaccel.hardware.drives.medium import CHUNK_BYTES, Medium
from ecoaccel.hardware.drives.signatures import find_signatures
from ecoaccel.record.drive import Scan
from ecoaccel.sanitize.content import Classifier
from ecoaccel.sanitize.sampling_plan import Extent, merged, sample_extents

MOST_BAD_CHUNKS = 1000


def scan_for_data(medium: Medium, seed: int, progress: Callable[[float], None], whole: bool = False) -> Scan:
    """Stops at the first data found."""
    if signatures := find_signatures(medium):
        return Scan(method="signatures", signatures=signatures)
    extents = [(0, medium.size)] if whole else sample_extents(medium.size, medium.sector_bytes, seed)
    planned = sum(length for _, length in extents)
    sampled = planned < medium.size
    scan = Scan(method="sample" if sampled else "full", seed=seed if sampled else None, bytes_planned=planned)
    classifier = Classifier()
    done, unreadable = 0, []
    for offset, length in chunks(extents):
        try:
            finding = classifier.classify(medium.read(offset, length))
        except OSError:
            unreadable.append((offset, length))
            if len(unreadable) >= MOST_BAD_CHUNKS:
                break
        else:
            done += length
            if finding.random_at is not None and scan.first_random_at is None:
                scan = replace(scan, first_random_at=offset + finding.random_at)
            if finding.data_at is not None:
                scan = replace(scan, first_data_at=offset + finding.data_at)
                break
        progress(done / planned)
    return replace(scan, bytes_read=done, unreadable=tuple(merged(unreadable)))


def chunks(extents: list[Extent]) -> Iterator[Extent]:
    for start, length in extents:
        for offset in range(start, start + length, CHUNK_BYTES):
            yield offset, min(CHUNK_BYTES, start + length - offset)
