"""The names that people give to each column. Case, spaces, punctuation and a bracketed remark do not count."""

import re
import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Field:
    """Something that a column can hold, and the headers that announce it."""

    meaning: str
    usual_header: str
    pattern: str

    def matches(self, header: str) -> bool:
        without_remark = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", header)
        return any(re.fullmatch(self.pattern, plain(spelling)) for spelling in (header, without_remark))


def mentions(header: str, words: set[str]) -> bool:
    return not words.isdisjoint(re.split(r"[\W_]+", header.casefold()))


def plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


_NAMED = "(id|name|no|nr|number|code)?"
_GRADE = "((who)?isup(grade|score|group|gradegroup|gg)?|(gleason)?gradegroup|grade|gg)"
_PREDICTED = "(pred|preds|predicted|prediction|predictions)"

IMAGE_ID = Field("the slide's id", "image_id", f"id|(image|img|slide|wsi|file|slidefile|imagefile){_NAMED}")
ISUP = Field("the ISUP grade", "isup_grade", _GRADE)
GLEASON = Field("the Gleason score", "gleason_score", "gleason(score|grade|patterns?)?|gs")
GLEASON_SUM = Field("the Gleason sum", "gleason_sum", "gleason(sum|total)|totalgleason(score)?")
PRIMARY = Field("the primary pattern", "primary", "primary(gleason)?(pattern|grade)?|gleason(primary(pattern)?|1)")
SECONDARY = Field(
    "the secondary pattern", "secondary", "secondary(gleason)?(pattern|grade)?|gleason(secondary(pattern)?|2)"
)
LAB = Field("the lab", "lab", f"(lab|laboratory|(data)?provider|cent(er|re)|institution|institute|hospital){_NAMED}")
PATIENT = Field("the patient", "patient", f"(patient|subject){_NAMED}|pid")
CASE = Field("the patient", "case", f"case{_NAMED}")
GROUP = Field("the group", "group_id", f"(duplicate)?group{_NAMED}")

STATUS = Field("the status", "status", "status")
MESSAGE = Field("the message", "message", "message")
FOLD = Field("the fold", "fold", "k?fold")
PREDICTED_ISUP = Field(
    "the predicted grade", "prediction", f"y?{_PREDICTED}({_GRADE}|class|label)?|{_GRADE}{_PREDICTED}"
)
CONTINUOUS_GRADE = Field("the continuous grade", "expected_grade", f"(expected|continuous){_GRADE}|probsraw")
PROBABILITIES = tuple(
    Field(f"the probability of grade {grade}", f"p_isup_{grade}", f"(p|probs?|proba|probability){_GRADE}?{grade}")
    for grade in range(6)
)
