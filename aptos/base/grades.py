"""The International Clinical Diabetic Retinopathy scale, and the statuses of an image."""

from typing import Final, Literal, get_args

GRADE_NAMES = ("none", "mild", "moderate", "severe", "proliferative")
GRADES = range(len(GRADE_NAMES))
REFERABLE = 2
# Each yes-or-no question that the scale answers, with the lowest grade that counts as yes.
ENDPOINTS = {"any": 1, "referable": REFERABLE, "vision_threatening": 3}
Lesion = Literal["microaneurysms", "haemorrhages", "hard_exudates", "soft_exudates"]
LESIONS: tuple[Lesion, ...] = get_args(Lesion)
# A target that says nothing: the grade of an image with masks alone, or a lesion nobody marked.
UNKNOWN = -1

# Why an eye is referred. A retake says nothing about disease.
RETINOPATHY, OEDEMA, RETAKE = CAUSES = ("retinopathy", "oedema", "retake")

# A photograph is usable, ungradable or unreadable. A usable one that has a score is graded.
USABLE: Final = "usable"
GRADED: Final = "graded"
UNGRADABLE: Final = "ungradable"
UNREADABLE: Final = "unreadable"
