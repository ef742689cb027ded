"""Refusing a DICOM object by its header, unless it holds one ordinary colour fundus field."""

from pydicom import Dataset, uid

from aptos.imaging.companion import MONOCHROME_REASON, mark_companion
from aptos.imaging.montage import MONTAGE_REASON
from aptos.imaging.pixels import NOT_FUNDUS, NotFundusError

# Cameras also export photographs under the general classes.
PHOTOGRAPH_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
WIDE_FIELD_CLASSES = (
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
# The defined terms of ImageType value 4 other than COLOR (PS3.3, section C.8.17.2.1.4).
MONOCHROME_IMAGE_TYPES = frozenset({"REDFREE", "RED", "BLUE", "FA", "ICG"})
# HorizontalFieldOfView (0022,000C) of an ordinary fundus camera is 20 to 60 degrees.
MAX_FIELD_OF_VIEW_DEGREES = 60
WIDE_FIELD_REASON = "a wide-field photograph: only ordinary fields can be graded"


def check_single_colour_field(dataset: Dataset) -> None:
    """Raise `NotFundusError` if the tags of `dataset` describe anything else."""
    sop_class = dataset.SOPClassUID
    if sop_class not in PHOTOGRAPH_CLASSES + WIDE_FIELD_CLASSES:
        name = sop_class.name if sop_class.keyword else "an unknown kind of object"
        reason = f"{NOT_FUNDUS}: the DICOM file holds {name}"
        may_be_photograph = not sop_class.keyword or dataset.get("SamplesPerPixel") == 3
        raise NotFundusError(reason if may_be_photograph else mark_companion(reason))
    image_types = _read_image_types(dataset)
    is_monochrome = dataset.get("PhotometricInterpretation") in ("MONOCHROME1", "MONOCHROME2")
    if is_monochrome or image_types & MONOCHROME_IMAGE_TYPES:
        raise NotFundusError(MONOCHROME_REASON)
    if "MONTAGE" in image_types:
        raise NotFundusError(MONTAGE_REASON)
    field_of_view = dataset.get("HorizontalFieldOfView") or 0
    if sop_class in WIDE_FIELD_CLASSES or field_of_view > MAX_FIELD_OF_VIEW_DEGREES:
        raise NotFundusError(WIDE_FIELD_REASON)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise NotFundusError("not a single photograph: the DICOM file holds several frames")


def _read_image_types(dataset: Dataset) -> set[str]:
    """Return the values of ImageType at any index, since writers may omit an empty value 3."""
    values = dataset.get("ImageType") or ()
    return {value.strip().upper() for value in ([values] if isinstance(values, str) else values)}
