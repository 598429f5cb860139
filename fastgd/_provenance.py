"""What a resumed run must be given again, and the check that it is."""

from typing import NamedTuple

# The hashes that `Data.statistics` takes of dense, sparse and chunked data. A change to any of
# them needs a new name, and the old hash must stay for the runs that were saved with it.
FINGERPRINT_ALGORITHM = "splitmix64-sums-1"


class Provenance(NamedTuple):
    fingerprint: int  # of X, y and sample_weight
    validation_fingerprint: int | None
    is_weighted: bool
    is_scheduled: bool
    algorithm: str = FINGERPRINT_ALGORITHM

    @property
    def has_validation(self) -> bool:
        return self.validation_fingerprint is not None


def check_same_inputs(now: Provenance, then: Provenance) -> None:
    _check_given_alike("sample_weight", now.is_weighted, then.is_weighted)
    _check_given_alike("validation", now.has_validation, then.has_validation)
    if now.algorithm != then.algorithm:
        raise ValueError(
            f"the run to resume knows its data by the fingerprint {then.algorithm!r}, which this "
            "fastgd cannot take. Upgrade fastgd, or start from its weights with init"
        )
    if now.fingerprint != then.fingerprint:
        raise ValueError(
            "resume needs the same data as before, and X, y or sample_weight differs. "
            "To start from its weights on new data, use init"
        )
    if now.validation_fingerprint != then.validation_fingerprint:
        raise ValueError("resume needs the same validation data as before, and this differs")


def _check_given_alike(name: str, has: bool, had: bool) -> None:
    if had and not has:
        raise ValueError(f"the run to resume had {name}: pass it again")
    if has and not had:
        raise ValueError(f"the run to resume had no {name}, so it cannot be added")
