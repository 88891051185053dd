"""Store the unit's vocabulary, which all readers of a library share."""

from collections.abc import Callable

from wcirs_core.clinical.vocabulary import Vocabulary
from wcirs_core.library.library import Library


def load_vocabulary(library: Library) -> Vocabulary:
    row = library._db.execute("SELECT content FROM vocabulary").fetchone()
    return Vocabulary.model_validate_json(row[0]) if row else Vocabulary()


def update_vocabulary(library: Library, edit: Callable[[Vocabulary], Vocabulary]) -> Vocabulary:
    """Apply `edit` to the stored vocabulary in one transaction, and return the result."""
    with library.open_transaction():
        vocabulary = edit(load_vocabulary(library))
        library._db.execute(
            "INSERT OR REPLACE INTO vocabulary VALUES (1, ?)", [vocabulary.model_dump_json()]
        )
    return vocabulary
