"""The PDF: drawn from the record, then sealed."""

import warnings

ATTACHMENT = "record.dsse.json"

# pyHanko imports algorithms that cryptography has deprecated. We use none of them.
warnings.filterwarnings("ignore", message=".* is deprecated", module="pyhanko.*")
