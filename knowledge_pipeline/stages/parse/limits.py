"""What is refused before a reader sees it: DRM wrappers, encrypted and cut-off files, and archives past the limits."""

from io import BytesIO
from zipfile import BadZipFile, ZipFile

from knowledge_pipeline.model.errors import ParseError

MAX_PAGES = 10_000
MAX_UNPACKED_MB = 1024
MAX_MEMBERS = 20_000
MAX_CELLS = 3_000_000
MAX_MAIL_NESTING = 10

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PACKAGES = {"docx", "pptx", "xlsx", "odt", "odp", "ods"}
_DRM_WRAPPERS = (b"\x9b DRMONE", b"<## NASCA DRM FILE", b"SCDSA00", b"<DOCUMENT SAFER")


def too_large(what: str) -> ParseError:
    return ParseError("limit", f"it has more than {what}", "Split it into smaller files.")


def encrypted() -> ParseError:
    return ParseError("encrypted", "it is protected by a password", "Save a copy without the password.")


def drm_wrapped() -> ParseError:
    return ParseError("drm", "it is protected by a DRM system", "Put a released copy in its place, or exclude it.")


def truncated() -> ParseError:
    return ParseError("truncated", "its end is missing", "Copy or download the file again.")


def partial(detail: str) -> ParseError:
    return ParseError("partial", f"only a part of it could be read ({detail})", "Open the file and save it again.")


def admit(data: bytes, format: str) -> None:
    """Raises `ParseError` for a file that no reader should be given."""
    if data.startswith(_DRM_WRAPPERS):
        raise drm_wrapped()
    if format in _PACKAGES and data.startswith(OLE):
        _refuse_compound_file(data, format)
    if (format in _PACKAGES or format == "hwp") and data.startswith(b"PK"):
        _check_archive(data)
    elif format in _PACKAGES:
        raise _misnamed(format)
    elif format.startswith("pdf"):
        if b"%PDF-" not in data[:1024]:
            raise _misnamed("pdf")
        end = data.rfind(b"%%EOF")
        if end < 0 or b" obj" in data[end:]:  # an earlier revision's end is followed by more objects
            raise truncated()


def _misnamed(format: str) -> ParseError:
    advice = "Give it the suffix of what it is. If a DRM system wrapped it, put a released copy in its place."
    return ParseError("malformed", f"it is no {format.upper()} file, whatever its name says", advice)


def _refuse_compound_file(data: bytes, format: str) -> None:
    """Office keeps a protected document as a stream of a compound file."""
    if "DRMEncrypted".encode("utf-16-le") in data:
        raise drm_wrapped()
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise encrypted()
    raise ParseError("malformed", "it is in the format of Office 97-2003", f"Open it and save it as {format.upper()}.")


def _check_archive(data: bytes) -> None:
    """The declared sizes can be trusted: `zipfile` never unpacks more than a member declares."""
    try:
        archive = ZipFile(BytesIO(data))
    except BadZipFile:
        raise truncated() from None
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise too_large(f"{MAX_MEMBERS:,} parts")
    if sum(member.file_size for member in members) > MAX_UNPACKED_MB * 2**20:
        raise too_large(f"{MAX_UNPACKED_MB:,} MB when unpacked")
    manifest = "META-INF/manifest.xml"  # of ODF and HWPX
    if any(member.flag_bits & 1 for member in members) or (
        manifest in archive.namelist() and b"encryption-data" in archive.read(manifest)
    ):
        raise encrypted()
