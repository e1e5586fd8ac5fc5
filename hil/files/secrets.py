"""Keep passwords out of run files, reports and logs."""

import re


def redact(text: str) -> str:
    """The text without the passwords that camera URLs carry."""
    text = re.sub(r"(://[^\s:/@]*:)\S*@", r"\1***@", text)
    return re.sub(r"(?i)([?&;_/](?:password|passwd|pass|pwd|token|key)=)[^\s&\"']*", r"\1***", text)
