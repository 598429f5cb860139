"""The names of columns that only number the rows, or the things in them."""

import re

_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])|\d+|[#№°º]")  # `userID` has two
# "Order number" identifies; "Atomic number" and "Price index" measure.
_THINGS = (
    "row|line|record|entry|case|obs|observation|serial|s|sl|sr|id|ref|reference|order|invoice"
    "|ticket|transaction|account|customer|cust|client|user|member|employee|emp|student|patient"
    "|person|subject|participant|respondent|sample|item|product|object|listing|parcel|policy"
)
# Matched against a name's words, in lower case.
_NAME = re.compile(
    "|".join(
        [
            r"(?:.* )?(?:id|no|nr|idx|#|№|n °|n º)",
            r"id .*|[cefgopstu] ?id|unnamed \d+(?: \d+)?|level 0|index level \d+",
            r"order|index|row|row ?names?|record|obs|observation|serial|key|number|identifier",
            r"case|subject|participant|respondent|patient|student|employee|customer|invoice|sku",
            rf"(?:{_THINGS}) ?(?:id|no|nr|num|number|index|key|identifier)",
        ]
    )
)


def is_named_like_identifier(name: str) -> bool:
    return bool(_NAME.fullmatch(" ".join(_WORD.findall(name)).lower()))
